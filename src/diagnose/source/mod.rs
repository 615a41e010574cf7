//! What a module's source uses that a kernel has changed.

pub mod cause;

use std::sync::{Arc, OnceLock};

use self::cause::Risk;
use super::api_change::{self, Changed};
use super::cause::{Effect, Problem};
use super::evidence::Evidence;
use crate::build::recipe::Recipe;
use crate::build::source_files;
use crate::formats::c_source::{self, Index, Kernel, Makefiles, Suspect};
use crate::knowledge::api_changes;
use crate::knowledge::support::Stated;
use crate::model::api_change::ChangeKind;
use crate::model::complaint::Complaint;
use crate::model::release::Release;
use crate::system::kernel::module_file::ModuleFile;
use crate::system::kernel::target::Target;

const GENERATED: [&str; 3] = ["linux/version.h", "generated/utsrelease.h", "generated/autoconf.h"];
const REQUIRED: [&str; 3] = ["PACKAGE_NAME", "PACKAGE_VERSION", "DEST_MODULE_LOCATION"];
/// Each lookup searches all the headers. The names that the table lists come first.
const MOST_LOOKUPS: usize = 12;
const MOST_RISKS: usize = 3;
/// The first release that ignores `SUBDIRS`.
const NO_SUBDIRS: &str = "5.4";

pub struct Checker<'t> {
    target: &'t Target,
    /// The index of its headers, and the text of the generated ones.
    headers: OnceLock<(Index, String)>,
}

impl<'t> Checker<'t> {
    pub fn new(target: &'t Target) -> Checker<'t> {
        Checker { target, headers: OnceLock::new() }
    }

    /// `built` are the package's modules on the present kernel.
    pub fn risks(&self, recipe: &Recipe, built: &[Arc<ModuleFile>]) -> Vec<Problem> {
        let files = source_files::read(recipe);
        let makefiles = Makefiles::of(&files);
        let mut risks: Vec<Problem> =
            self.of_recipe(recipe, &makefiles).map(|risk| Problem::new(Effect::Warns, risk)).into_iter().collect();
        let headers = self.target.headers_with_older().first().filter(|_| !files.is_empty()).map(|it| it.read());
        let Some(headers) = headers.filter(|headers| headers.is_whole()) else { return risks };
        let (index, generated) = self.headers.get_or_init(|| {
            let generated = headers.files().iter().filter(|(name, _)| GENERATED.contains(&name.as_str()));
            (Index::of(headers.files()), generated.map(|(_, bytes)| bytes.text().into_owned() + "\n").collect())
        });
        let has_header = |name: &str| headers.files().binary_search_by(|(known, _)| known.as_str().cmp(name)).is_ok();
        let mut suspects =
            c_source::suspects(&files, &makefiles, &Kernel { index, has_header: &has_header, generated });
        suspects.sort_by_cached_key(|(suspect, _)| promise(suspect));
        let is_proprietary = built.iter().any(|file| file.module.is_proprietary());
        let (mut lookups, mut has_flags_risk) = (0, false);
        for (suspect, place) in suspects {
            let risk = self.at_a_glance(&suspect, &makefiles, is_proprietary).or_else(|| {
                lookups += 1;
                (lookups <= MOST_LOOKUPS).then(|| self.look_up(&suspect))?.map(|it| Risk::ChangedApi(Box::new(it)))
            });
            let risk = risk
                .filter(|risk| !matches!(risk, Risk::ExtraCflags(_)) || !std::mem::replace(&mut has_flags_risk, true));
            risks.extend(
                risk.map(|risk| Problem::new(Effect::Warns, risk).with([Evidence::Source(place.file, place.line)])),
            );
            if risks.len() >= MOST_RISKS {
                break;
            }
        }
        risks
    }

    fn is_from(&self, release: &str) -> bool {
        api_change::series(&self.target.name) >= Release::new(release)
    }

    fn of_recipe(&self, recipe: &Recipe, makefiles: &Makefiles) -> Option<Risk> {
        let conf = recipe.conf();
        if let Some(setting) =
            REQUIRED.into_iter().find(|setting| !conf.contains(setting) && !recipe.script.includes_another)
        {
            return Some(Risk::Unset(setting));
        }
        // Without MAKE, DKMS calls Kbuild itself.
        let command = &recipe.script.of("MAKE").next_back()?.value;
        let names_kernel = ["kernelver", "kernel_source_dir"].iter().any(|name| command.contains(name));
        let is_plain =
            !names_kernel && !recipe.script.includes_another && recipe.script.of("PRE_BUILD").next().is_none();
        match () {
            () if command.contains(" M=") => None,
            () if self.is_from(NO_SUBDIRS) && (command.contains(" SUBDIRS=") || makefiles.has_only_subdirs()) => {
                Some(Risk::Subdirs)
            }
            () => (is_plain && !self.target.is_running() && makefiles.ask_uname(command)).then_some(Risk::Uname),
        }
    }

    /// What needs no search of the headers.
    fn at_a_glance(&self, suspect: &Suspect, makefiles: &Makefiles, is_proprietary: bool) -> Option<Risk> {
        let is_ignored =
            |option: &str| self.is_from(api_change::NO_EXTRA_CFLAGS) && makefiles.has_only_in_extra_cflags(option);
        let (exports, kernel) = (&self.target.exports, Some(self.target.name.as_str()));
        match suspect {
            Suspect::Error(text) => Some(Risk::Rejects(text.clone())),
            Suspect::NeedsIncludePath(header) => is_ignored("-I").then(|| Risk::ExtraCflags(header.clone())),
            Suspect::Undeclared(name) => is_ignored(&format!("-D{name}")).then(|| Risk::ExtraCflags(name.clone())),
            Suspect::Calls(name) => {
                let change = match exports.get(name) {
                    Some(row) => (row.gpl_only && is_proprietary)
                        .then(|| api_change::of_export(name, ChangeKind::GplOnly, kernel))?,
                    None => exports.table().and_then(|_| api_change::of_export(name, ChangeKind::Unexported, kernel)),
                };
                change.map(|change| Risk::ChangedApi(Box::new(change)))
            }
            _ => None,
        }
    }

    fn look_up(&self, suspect: &Suspect) -> Option<Changed> {
        let (kernel, headers) = (Some(self.target.name.as_str()), self.target.headers_with_older());
        let complaint = match suspect.clone() {
            Suspect::Undeclared(name) => Complaint::Undeclared(name),
            Suspect::Arguments(name) => Complaint::Arguments(name),
            Suspect::NoMember { owner, member } => Complaint::NoMember { owner, member },
            Suspect::NoHeader(header) => Complaint::NoHeader(header),
            Suspect::Callback { owner, member } => return api_change::of_callback(&owner, &member, kernel, headers),
            Suspect::NeedsIncludePath(_) | Suspect::Calls(_) | Suspect::Error(_) => return None,
        };
        api_change::find(&complaint, kernel, headers)
    }
}

/// The order in which suspects are looked up.
fn promise(suspect: &Suspect) -> u8 {
    let (name, unlisted) = match suspect {
        Suspect::Error(_) => return 0,
        Suspect::NoHeader(name) | Suspect::Arguments(name) => (name.to_string(), 2),
        Suspect::NoMember { owner, member } | Suspect::Callback { owner, member } => (format!("{owner}.{member}"), 2),
        Suspect::Undeclared(name) => (name.to_string(), 3),
        Suspect::NeedsIncludePath(_) | Suspect::Calls(_) => return 4,
    };
    if api_changes::of(&name).is_empty() { unlisted } else { 1 }
}

/// The kernels that a source states in a `META` file, as OpenZFS does.
pub fn stated_range(recipe: &Recipe) -> Option<Stated> {
    let meta = recipe.root.text(format!("{}/META", recipe.dir))?;
    let value = |key: &str| meta.lines().find_map(|line| line.strip_prefix(key)?.trim().to_owned().try_into().ok());
    Some(Stated {
        version: value("Version:")?,
        oldest_kernel: value("Linux-Minimum:"),
        newest_kernel: value("Linux-Maximum:")?,
    })
}
