use super::info::Demand;
use crate::record::Phase;

/// What a policy says of a call. Among several, deny beats hide, which beats a demand for
/// approval, which beats allow. At discovery hide beats all, since any other answer would show that
/// the capability exists.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub enum Decision {
    /// This policy has no objection.
    Allow,
    /// The call may run once someone has approved it.
    RequireApproval(Demand),
    /// The caller is told that there is no such capability. Give it from a
    /// [discovery](crate::Policy::discovery) policy: by the time that any other is asked, invalid
    /// input has been answered as such.
    Hide,
    /// The caller gets `POLICY_DENIED` with this message.
    Deny(String),
}

impl Decision {
    /// [`Deny`](Self::Deny), for any string type.
    pub fn deny(message: impl Into<String>) -> Self {
        Self::Deny(message.into())
    }
}

impl From<Demand> for Decision {
    fn from(demand: Demand) -> Self {
        Self::RequireApproval(demand)
    }
}

/// The decisions of any number of policies, combined.
#[derive(Debug, Default)]
pub(super) enum Ruling {
    #[default]
    Allow,
    Approval(Vec<Demand>),
    Hide,
    /// A policy erred, panicked or ran out of time. That denies, but says less than a denial.
    Failed,
    Deny(String),
}

impl Ruling {
    fn strictness(&self) -> u8 {
        match self {
            Self::Allow => 0,
            Self::Approval(_) => 1,
            Self::Hide => 2,
            Self::Failed => 3,
            Self::Deny(_) => 4,
        }
    }

    pub(super) fn and(self, other: Self, phase: Phase) -> Self {
        match (self, other) {
            (Self::Hide, _) | (_, Self::Hide) if phase == Phase::Discovery => Self::Hide,
            (Self::Approval(mut demands), Self::Approval(more)) => {
                demands.extend(more);
                Self::Approval(demands)
            }
            (first, second) if first.strictness() >= second.strictness() => first,
            (_, second) => second,
        }
    }

    /// The more lenient, except that doubt still denies.
    pub(super) fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Failed, _) | (_, Self::Failed) => Self::Failed,
            (first, second) if first.strictness() <= second.strictness() => first,
            (_, second) => second,
        }
    }

    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Approval(_) => "require-approval",
            Self::Hide => "hide",
            Self::Failed => "failed",
            Self::Deny(_) => "deny",
        }
    }
}

impl From<Decision> for Ruling {
    fn from(decision: Decision) -> Self {
        match decision {
            Decision::Allow => Self::Allow,
            Decision::RequireApproval(demand) => Self::Approval(vec![demand]),
            Decision::Hide => Self::Hide,
            Decision::Deny(message) => Self::Deny(message),
        }
    }
}
