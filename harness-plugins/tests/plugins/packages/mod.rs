//! Signed packages: the file, the operator's consent, and what is installed from one.

mod consent;
mod format;
mod fuzz;
mod lifecycle;
mod support;
