//! The messages that are recognized. Of those with one anchor, the first that matches counts.

mod build;
mod configure;
mod dkms;
mod in_use;
mod loader;
mod progress;
mod recipe;
mod runtime;
mod toolchain;
mod tools;
mod trace;
mod wrappers;

use super::fold::Fold;
use super::messages::{Message, Subject};
use crate::failures::{self, Counts, Quote};
use crate::formats::log_pattern::Found;

/// A [pattern](crate::formats::log_pattern), and what to make of it. Slots are numbered from the left.
pub type Form = (&'static str, Action);

#[derive(Clone, Copy)]
pub enum Action {
    Says(fn(&mut Found<'_>) -> Message),
    Does(fn(&mut Found<'_>, &mut Fold)),
    Fails(&'static failures::Form),
}

impl Action {
    pub fn run(self, found: &mut Found<'_>, fold: &mut Fold) {
        match self {
            Action::Says(read) => {
                let message = read(found);
                fold.add(found, message);
            }
            Action::Does(act) => act(found, fold),
            Action::Fails((_, counts, quote, read)) => {
                let Some(failure) = read(found, &fold.build.earlier) else { return };
                let text = if let Quote::Line = quote { found.line() } else { found.whole() };
                match counts {
                    Counts::Always => fold.add_fault(text, failure),
                    Counts::IfMakeFails => fold.add_if_make_fails(text, failure),
                    Counts::ForKernel => {
                        let (kernel, message) = (found.name(0), Message::Build(failure.into()));
                        fold.add_quoting(Subject::Kernel(kernel.clone()), Some(kernel), || text, message);
                    }
                }
            }
        }
    }
}

pub fn all() -> impl Iterator<Item = Form> {
    let first = [loader::FORMS, tools::FORMS, dkms::FORMS, build::FORMS, recipe::FORMS, configure::FORMS];
    let last = [toolchain::FORMS, wrappers::FORMS, in_use::FORMS, runtime::FORMS, trace::FORMS, progress::FORMS];
    let of_failures = failures::forms().map(|form| (form.0, Action::Fails(form)));
    first.into_iter().flatten().copied().chain(of_failures).chain(last.into_iter().flatten().copied())
}
