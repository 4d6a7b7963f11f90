//! Names with types, so that the two ends of a call or an event cannot disagree.

use std::{borrow::Cow, fmt, marker::PhantomData};

macro_rules! descriptor {
    ($(#[$doc:meta])* $kind:ident<$($type:ident),+>) => {
        $(#[$doc])*
        pub struct $kind<$($type),+> {
            pub(crate) name: Cow<'static, str>,
            types: PhantomData<fn($($type),+)>,
        }

        impl<$($type),+> $kind<$($type),+> {
            /// For a constant.
            pub const fn new(name: &'static str) -> Self {
                Self { name: Cow::Borrowed(name), types: PhantomData }
            }

            /// For a name that is known only at run time.
            pub fn named(name: impl Into<String>) -> Self {
                Self { name: Cow::Owned(name.into()), types: PhantomData }
            }
        }

        impl<$($type),+> fmt::Debug for $kind<$($type),+> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($kind)).field(&self.name).finish()
            }
        }
    };
}

descriptor! {
    /// A method that a page calls with an `A`, which is a JSON object, to get an `R`.
    Rpc<A, R>
}
descriptor! {
    /// An event from a page to its backend.
    FromPage<P>
}
descriptor! {
    /// An event from a backend to its pages.
    ToPage<P>
}
