use std::fmt;

use serde::Serialize;

/// Why a plugin, or a candidate for one, does not run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[non_exhaustive]
pub struct Diagnostic {
    /// A stable name for the kind of fault.
    pub code: &'static str,
    /// What is wrong.
    pub message: String,
    /// The revision at fault, if it could be read.
    pub revision: Option<String>,
    /// The file at fault, relative to the plugin's folder.
    pub file: Option<String>,
    /// The line in it, from 1.
    pub line: Option<usize>,
}

impl Diagnostic {
    pub(crate) fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), revision: None, file: None, line: None }
    }

    pub(crate) fn in_file(self, file: &str) -> Self {
        Self { file: Some(file.to_owned()), ..self }
    }

    pub(crate) fn of_revision(self, revision: &str) -> Self {
        Self { revision: Some(revision.to_owned()), ..self }
    }
}

impl From<harness_core::Error> for Diagnostic {
    fn from(error: harness_core::Error) -> Self {
        use harness_core::{Cause, Error};

        match &error {
            Error::Load { cause: Cause::Error(cause), .. }
            | Error::Failed { cause: Cause::Error(cause), .. } => {
                let own = cause.downcast_ref().cloned();
                own.unwrap_or_else(|| Self::new(error.code(), cause.to_string()))
            }
            Error::Load { cause: Cause::Timeout(_), .. } => {
                Self::new("LOAD_TIMEOUT", error.to_string())
            }
            Error::Unsatisfied { services, .. } => {
                // A script's service has its realm before its name.
                let names =
                    services.iter().map(|it| it.split_once('/').map_or(&**it, |(_, name)| name));
                let names = names.collect::<Vec<_>>().join("`, `");
                Self::new(error.code(), format!("it needs `{names}`, which nothing provides"))
            }
            _ => Self::new(error.code(), error.to_string()),
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{file}, line {line}: {}", self.message),
            (Some(file), None) => write!(f, "{file}: {}", self.message),
            (None, _) => f.write_str(&self.message),
        }
    }
}
