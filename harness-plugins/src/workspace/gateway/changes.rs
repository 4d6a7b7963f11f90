//! The changes that can be asked for. Each proves the new state, and only then writes it.

use futures::FutureExt;
use harness_core::FiberState;

use super::{
    allowed::GrantSet,
    entries::{Entries, MAX_PACKAGES, Settings},
    fault::{self, ACTIVATION_FAILED, BAD_CONFIG, BAD_SOURCE, FORBIDDEN, Fault},
    folder::{Files, Listed, check_size},
    module::{Candidate, LastStep, Version},
    package::{Id, Scope},
    packages::Packages,
    queue_head::QueueHead,
    rewrite::{Edit, rewrite},
    tree::FILE,
};

impl Packages {
    /// Refuses a package that has grants of its own, and any other that shares its file.
    pub(super) async fn check_writable(&self, id: &Id) -> Result<(), Fault> {
        let (this, id) = (self.clone(), id.clone());
        self.in_folder(id.scope, move |folder| match folder.open()? {
            Some(files) => this.check_pins(&id, Some((&files, &files.list()?.1))),
            None => this.check_pins(&id, None),
        })
        .await
    }

    fn check_pins(&self, id: &Id, scope: Option<(&Files, &Entries)>) -> Result<(), Fault> {
        let real = |name: &str| {
            let (files, entries) = scope?;
            let listed = entries.get(name).and_then(|entry| entry.file.clone());
            files.identity(&listed.unwrap_or(Settings::new(name).file))
        };
        let is_it = |pinned: &&str| {
            *pinned == id.name || real(pinned).is_some_and(|it| Some(it) == real(&id.name))
        };
        match self.settings.allowed.pinned().filter(|_| id.scope == Scope::Project).find(is_it) {
            Some(pinned) => Err(Fault::new(
                FORBIDDEN,
                format!(
                    "the project package `{pinned}` has grants of its own, so only a person may change it"
                ),
            )),
            None => Ok(()),
        }
    }

    /// Writes the module, and then the list if that has to change.
    fn save(&self, files: &Files, id: &Id, change: &Change) -> Result<(), Fault> {
        let (text, entries) = files.list()?;
        let (is_disabled, file) = (!change.is_enabled, &change.version.settings.file);
        let edit = match entries.get(&id.name) {
            None if change.is_new_source && entries.len() >= MAX_PACKAGES => {
                return Err(Fault::new(
                    BAD_CONFIG,
                    format!("a scope may have {MAX_PACKAGES} packages"),
                ));
            }
            None if change.is_new_source => Some(Edit::Add { name: &id.name, file, is_disabled }),
            None => return Err(fault::not_found(id)),
            Some(entry) if entry.file.as_ref() != Some(file) => {
                return Err(Fault::new(BAD_CONFIG, "its entry has just been changed; try again")
                    .in_file(FILE));
            }
            Some(entry) => (entry.is_disabled != is_disabled)
                .then_some(Edit::SetDisabled { place: &entry.place, is_disabled }),
        };
        let list = edit.map(|edit| rewrite(&text, &edit)).transpose()?;
        let save_list = || list.iter().try_for_each(|list| files.put(FILE, Some(list)));
        if !change.is_new_source {
            return save_list();
        }
        self.check_pins(id, Some((files, &entries)))?;
        if !entries.contains_key(&id.name)
            && let Some(other) = users(files, &entries, file).next()
        {
            let message = format!("{file} is the module of `{other}`; choose another name");
            return Err(Fault::new(BAD_CONFIG, message).in_file(FILE));
        }
        let old = files.module(file)?;
        let is_other = old.as_deref().is_some_and(|old| old != &*change.version.source);
        if is_other && !entries.contains_key(&id.name) {
            let message = "it is there already, and no entry lists it; choose another name, or \
                have a person list or delete it";
            return Err(Fault::new(BAD_SOURCE, message).in_file(file));
        }
        files.put(file, Some(&change.version.source))?;
        save_list().inspect_err(|_| drop(files.put(file, old.as_deref())))
    }
}

/// The packages whose module is this file, by any path.
fn users<'a>(
    files: &'a Files,
    entries: &'a Entries,
    file: &str,
) -> impl Iterator<Item = &'a String> + use<'a> {
    let wanted = files.identity(file);
    entries.iter().filter_map(move |(name, entry)| {
        (files.identity(entry.file.as_ref()?)? == *wanted.as_ref()?).then_some(name)
    })
}

struct Change {
    version: Version,
    is_new_source: bool,
    is_enabled: bool,
}

impl QueueHead {
    /// It accepts `source` for the grants `granted`.
    pub(super) async fn define(
        self,
        source: String,
        granted: GrantSet,
        is_enabled: bool,
    ) -> Result<(), Fault> {
        self.packages.check_writable(&self.id).await?;
        let listed = self.read().await?;
        let settings =
            listed.as_ref().map_or(Ok(Settings::new(&self.id.name)), |it| it.settings.clone())?;
        check_size(&settings.file, &source)?;
        let version = Version { settings, source: source.into(), granted };
        self.change(listed.as_ref(), Change { version, is_new_source: true, is_enabled }).await
    }

    /// Enables it. One that is running as its files say is left alone, unless `afresh`.
    /// `admit` is asked about the very source that would run.
    pub(super) async fn start(
        self,
        afresh: bool,
        admit: impl FnOnce(&str) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let listed = self.read().await?.ok_or_else(|| fault::not_found(&self.id))?;
        let is_running = self.fiber().is_some_and(|fiber| fiber.state() == FiberState::Active);
        if afresh && !listed.is_enabled {
            return Err(Fault::new(
                "package_not_running",
                format!("`{}` is stopped; use cordis_run", self.id.name),
            ));
        } else if !afresh && is_running && self.is_following(&listed) {
            return Ok(());
        }
        let change =
            Change { version: listed.version.clone()?, is_new_source: false, is_enabled: true };
        admit(&change.version.source)?;
        self.change(Some(&listed), change).await
    }

    async fn change(&self, listed: Option<&Listed>, change: Change) -> Result<(), Fault> {
        if change.is_enabled && listed.is_some_and(|it| it.is_in_disabled_group) {
            return Err(
                Fault::new(ACTIVATION_FAILED, "it is in a group that is disabled").in_file(FILE)
            );
        }
        let candidate = Candidate::new(&self.packages, &self.id, &change.version).await?;
        let seen = Listed::of(listed, &change.version, change.is_enabled);
        let save = self.saving(change);
        if seen.is_enabled {
            self.run(candidate, Some(save.clone())).await?;
            // One that waits for a service has not come to its last step.
            if let Err(fault) = save.await {
                self.follow(listed.cloned()).await.ok();
                return Err(fault);
            }
        } else {
            save.await?;
            self.stop().await;
            self.describe(candidate.description);
        }
        self.note(seen, None);
        Ok(())
    }

    /// Shared, so that it writes once however often the fiber comes to load.
    fn saving(&self, change: Change) -> LastStep {
        let (packages, id) = (self.packages.clone(), self.id.clone());
        let save = async move {
            // Before the files, so that no gateway which follows them starts it without its grants.
            if change.is_new_source {
                packages.trust.accept(&id, &change.version).await?;
            }
            let this = packages.clone();
            packages
                .in_folder(id.scope, move |it| it.locked(|files| this.save(files, &id, &change)))
                .await
        };
        save.boxed().shared()
    }

    pub(super) async fn disable(self) -> Result<(), Fault> {
        let edited = self.edit(|files, text, entries, id| match &entries[&id.name] {
            entry if entry.is_disabled => Ok(()),
            entry => {
                let edit = Edit::SetDisabled { place: &entry.place, is_disabled: true };
                files.put(FILE, Some(&rewrite(text, &edit)?))
            }
        });
        edited.await.map_err(|mut fault| {
            if self.fiber().is_some() {
                fault.message += "; the package is still running";
            }
            fault
        })
    }

    /// The list first, so that a crash leaves at worst a file that nothing names.
    pub(super) async fn remove(self) -> Result<(), Fault> {
        let packages = self.packages.clone();
        self.edit(move |files, text, entries, id| {
            packages.check_pins(id, Some((files, entries)))?;
            let entry = &entries[&id.name];
            if entry.is_listed_twice {
                return entry.settings.clone().map(drop);
            }
            files.put(FILE, Some(&rewrite(text, &Edit::Remove { place: &entry.place })?))?;
            let own = entry.file.iter().find(|file| users(files, entries, file).count() == 1);
            own.map_or(Ok(()), |file| files.put(file, None))
        })
        .await
    }

    /// Edits the files of a package that is listed, and then follows them.
    async fn edit(
        &self,
        edit: impl FnOnce(&Files, &str, &Entries, &Id) -> Result<(), Fault> + Send + 'static,
    ) -> Result<(), Fault> {
        let id = self.id.clone();
        // Before the lock, which would create the folder.
        self.read().await?.ok_or_else(|| fault::not_found(&id))?;
        let locked = move |files: &Files| match files.list()? {
            (text, entries) if entries.contains_key(&id.name) => edit(files, &text, &entries, &id),
            _ => Err(fault::not_found(&id)),
        };
        self.packages.in_folder(self.id.scope, |folder| folder.locked(locked)).await?;
        // It has been done even if the module is broken, which its diagnostic then says.
        self.follow(self.read().await?).await.ok();
        Ok(())
    }
}
