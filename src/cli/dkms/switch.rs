//! `modcheck dkms enable` and `disable`.

use super::{ensure_is_name, no_such_package};
use crate::cli::output;
use crate::hooks::gate::{self, Block};
use crate::model::distinct;
use crate::model::error::{Error, Result};
use crate::model::report::Status;
use crate::report::{Page, Style};
use crate::system::dkms::{Dkms, settings_file};
use crate::system::io::root::Root;

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Packages {
    /// A DKMS package, as `dkms status` names it but without the version
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Every package
    #[arg(long)]
    all: bool,
}

/// Have DKMS check each build of a package before it installs it
#[derive(clap::Args)]
pub struct Enable {
    #[command(flatten)]
    packages: Packages,
    /// Stop an install for a warning too
    #[arg(long)]
    strict: bool,
    /// Accept a name that DKMS does not know yet, so that its first install is checked too
    #[arg(long, conflicts_with = "all")]
    in_advance: bool,
}

/// Take the gate off a package
#[derive(clap::Args)]
pub struct Disable {
    #[command(flatten)]
    packages: Packages,
}

pub fn enable(root: &Root, arguments: Enable) -> Result<Status> {
    let dkms = Dkms::read(root).whole()?;
    let added = gate::added_packages(&dkms);
    let names = if arguments.packages.all { added.clone() } else { distinct(arguments.packages.names) };
    if names.is_empty() {
        return Err(Error::new(format!("DKMS has no package in {}", dkms.tree)));
    }
    let gated = gate::gated_packages(root);
    for name in &names {
        ensure_is_name(name)?;
        // A misspelt name would leave the package open without a word.
        if !(arguments.in_advance || added.contains(name) || gated.contains(name) || gate::has_source(root, name)) {
            let problem = no_such_package(name, &added);
            return Err(Error::new(format!("{problem}. For one that is yet to be installed, add --in-advance")));
        }
    }
    let wanted = gate::new_block(root, arguments.strict)?;
    let is_strict = |block: Option<&Block>| block.is_some_and(|block| block.strict);
    // `--all` is run again for each new package, which must not weaken the gates of the others.
    let choose = |old: Option<&Block>| {
        Some(Block { strict: wanted.strict || (arguments.packages.all && is_strict(old)), ..wanted.clone() })
    };
    let mut page = Page::new(false);
    for (name, switched) in names.iter().zip(gate::set(root, &names, choose)?) {
        let block = switched.new.as_ref().unwrap_or(&wanted);
        let already = if switched.is_changed { "" } else { "already " };
        let strict = match (block.strict, is_strict(switched.old.as_ref())) {
            (true, _) => ", strict,",
            (false, true) => ", and no longer strict,",
            (false, false) => "",
        };
        page.line(format!("{name}: the gate is {already}enabled{strict} in {}", settings_file(name)));
        if let Some(blocker) = gate::blocker(root, &dkms, name, block) {
            page.labelled(Style::Warning, "warning", &format!("it will stop nothing yet: {blocker}"));
        }
    }
    output::print(&page.finish()).map(|()| Status::Passed)
}

pub fn disable(root: &Root, arguments: Disable) -> Result<Status> {
    let names = if arguments.packages.all { gate::gated_packages(root) } else { distinct(arguments.packages.names) };
    names.iter().try_for_each(|name| ensure_is_name(name))?;
    let mut page = Page::new(false);
    for (name, switched) in names.iter().zip(gate::set(root, &names, |_| None)?) {
        page.line(format!("{name}: {}", if switched.is_changed { "the gate is disabled" } else { "it has no gate" }));
    }
    if names.is_empty() {
        page.line("no package has a gate");
    }
    output::print(&page.finish()).map(|()| Status::Passed)
}
