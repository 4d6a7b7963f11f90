use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

/// A path such as `support/billing` that layers prompt sections and capabilities.
///
/// A turn sees what is global, what its scope's ancestors have, and what its own scope has. Where
/// two of those share a name, the nearer one wins.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Scope(Arc<[String]>);

impl Scope {
    /// The scope at `path`, whose parts are separated by `/`. The default is the global scope.
    pub fn new(path: &str) -> Self {
        Self(path.split('/').filter(|part| !part.is_empty()).map(str::to_owned).collect())
    }

    pub(crate) fn is_global(&self) -> bool {
        self.0.is_empty()
    }

    /// The keys under which `name` could be seen from here, nearest first.
    pub(crate) fn candidates(&self, name: &str) -> impl Iterator<Item = Scoped> {
        let depths = (0..=self.0.len()).rev();
        depths.map(move |depth| Scoped::new(name, &Self(self.0[..depth].into())))
    }

    /// Of entries in key order, the nearest one of each name that can be seen from here.
    pub(crate) fn visible<'a, V>(
        &self,
        entries: impl Iterator<Item = (&'a Scoped, V)>,
    ) -> impl Iterator<Item = V> {
        let mut seen = entries.filter(|(key, _)| self.0.starts_with(&key.scope.0)).peekable();
        std::iter::from_fn(move || {
            let (key, mut value) = seen.next()?;
            while let Some((_, nearer)) = seen.next_if(|(next, _)| next.name == key.name) {
                value = nearer;
            }
            Some(value)
        })
    }
}

impl From<&str> for Scope {
    fn from(path: &str) -> Self {
        Self::new(path)
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("/"))
    }
}

/// A registry key. It sorts by name, then from the global scope inwards.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Scoped {
    name: String,
    scope: Scope,
}

impl Scoped {
    pub(crate) fn new(name: &str, scope: &Scope) -> Self {
        Self { name: name.to_owned(), scope: scope.clone() }
    }
}

impl fmt::Display for Scoped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.scope.0.iter().try_for_each(|part| write!(f, "{part}/"))?;
        f.write_str(&self.name)
    }
}
