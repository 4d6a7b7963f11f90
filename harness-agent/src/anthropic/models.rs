//! What each generation of Claude takes, as far as its name tells.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Claude {
    version: (u8, u8),
}

impl Claude {
    /// `None` for any other model. A name with no version is taken for the newest.
    pub(super) fn named(model: &str) -> Option<Self> {
        let words = model.split_once("claude")?.1.split(['-', '.', '@']);
        let is_number = |word: &&str| word.parse::<u8>().is_ok();
        let mut numbers = words.skip_while(|word| !is_number(word)).map_while(|it| it.parse().ok());
        Some(Self { version: (numbers.next().unwrap_or(u8::MAX), numbers.next().unwrap_or(0)) })
    }

    /// The lowest output limit in its generation.
    pub(super) fn output_limit(self) -> u64 {
        if self.version >= (4, 0) { 32_000 } else { 4096 }
    }

    pub(super) fn takes_schemas(self) -> bool {
        self.version >= (4, 5)
    }

    pub(super) fn thinks_adaptively(self) -> bool {
        self.version >= (4, 6)
    }

    pub(super) fn refuses_sampling(self) -> bool {
        self.version >= (4, 7)
    }

    /// Some of the 5 series take a forced call, but all can do without.
    pub(super) fn refuses_forced_calls(self) -> bool {
        self.version >= (5, 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_its_version_in_every_spelling() {
        for (name, version) in [
            ("claude-3-5-sonnet-20241022", Some((3, 5))),
            ("claude-sonnet-4-20250514", Some((4, 0))),
            ("anthropic/claude-opus-4.7", Some((4, 7))),
            ("us.anthropic.claude-haiku-4-5-20251001-v1:0", Some((4, 5))),
            ("claude-opus-4-1@20250805", Some((4, 1))),
            ("claude-mythos-preview", Some((u8::MAX, 0))),
            ("qwen3-8", None),
        ] {
            assert_eq!(Claude::named(name).map(|it| it.version), version, "{name}");
        }
    }
}
