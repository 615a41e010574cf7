//! A machine as it is now, and as it will be with a new kernel and the packages that come with that.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::recipe::Recipe;
use crate::knowledge::family::File;
use crate::model::distinct;
use crate::model::error::Result;
use crate::model::package::Package;
use crate::model::release::Release;
use crate::system::kernel::target::Target;
use crate::system::kernel::target_options::{Found, TargetOptions, is_packaged};
use crate::system::machine::Machine;
use crate::system::machine::settings;
use crate::system::packages::archives::{self, Unpacked};

pub struct Upgrade {
    pub now: Arc<Machine>,
    /// The packages that may bear on modules.
    pub incoming: Vec<Unpacked>,
    /// The names of all that will be installed: the packages given, and what those depend on.
    pub expected: Vec<String>,
    /// Whether the packages are a whole transaction, so that what is not among them will not come.
    pub is_whole: bool,
    /// Whether the packages were read whole, for trial builds.
    pub builds: bool,
    /// The sources that the user named.
    pub given: Vec<Recipe>,
    pub kernels: Vec<Target>,
}

/// How a package came to be named.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Kernel,
    /// In a directory or a transaction, among any others.
    Listed,
    Provider,
}

impl Upgrade {
    pub fn read(choice: &TargetOptions, sources: &[PathBuf], transaction: &[PathBuf], builds: bool) -> Result<Upgrade> {
        let now = Arc::new(Machine::new(choice.root()?));
        let (packaged, named): (Vec<PathBuf>, Vec<PathBuf>) =
            distinct(choice.kernels.clone()).into_iter().partition(|word| is_packaged(&now, word));
        let (dirs, files): (Vec<PathBuf>, Vec<PathBuf>) = packaged.into_iter().partition(|path| path.is_dir());
        let listed = dirs.iter().map(|dir| archives::in_dir(dir)).collect::<Result<Vec<_>>>()?.concat();
        let roles = [
            (&files[..], Role::Kernel),
            (&listed, Role::Listed),
            (transaction, Role::Listed),
            (&choice.packages, Role::Provider),
        ];
        let paths: Vec<(&PathBuf, Role)> =
            roles.iter().flat_map(|(paths, role)| paths.iter().map(|path| (path, *role))).collect();
        let described: Vec<Result<Package>> = paths.par_iter().map(|(path, _)| archives::describe(path)).collect();
        let described: Vec<Package> = described.into_iter().collect::<Result<_>>()?;

        let is_whole = !transaction.is_empty();
        let may_bring_kernel = |package: &Package| archives::may_matter(package) && !archives::may_hold_source(package);
        let is_idle = is_whole && choice.kernels.is_empty() && !described.iter().any(may_bring_kernel);
        let wanted =
            paths.iter().zip(&described).filter(|((_, role), it)| *role != Role::Listed || archives::may_matter(it));
        let unpack =
            |((path, _), package): (&(&PathBuf, Role), &Package)| match builds || archives::may_hold_source(package) {
                true => Unpacked::for_building(path),
                false => Unpacked::read(path),
            };
        let unpacked: Vec<Result<Unpacked>> =
            wanted.filter(|_| !is_idle).collect::<Vec<_>>().into_par_iter().map(unpack).collect();
        let incoming: Vec<Unpacked> = unpacked.into_iter().collect::<Result<_>>()?;

        let mut root = now.root.clone();
        let (releases, given) = rayon::join(
            || kernels_in(&incoming, is_whole),
            || {
                incoming.iter().for_each(|package| package.add_to(&mut root));
                sources.iter().map(|path| Recipe::given(path, &now.root)).collect::<Result<Vec<_>>>()
            },
        );
        let dirs: Vec<&Path> = dirs.iter().map(PathBuf::as_path).collect();
        archives::ensure_kernel(&incoming[..files.len()], &dirs, &releases)?;
        let after = if incoming.is_empty() { Arc::clone(&now) } else { Arc::new(now.with_root(root)) };
        let of_packages = |release: Release| Found {
            machine: Arc::clone(&after),
            source: Some(archives::sources(&incoming, &release)),
            release,
        };
        // A cache also holds the kernels that were installed from it.
        let is_named = |release: &Release| incoming[..files.len()].iter().any(|package| package.mentions(release));
        let newest = now.releases().pop();
        let is_stale = |release: &Release| !is_whole && Some(release) <= newest.as_ref() && !is_named(release);
        let has_new = !releases.iter().all(is_stale);
        let mut found: Vec<Found> =
            releases.iter().filter(|it| !has_new || !is_stale(it)).cloned().map(of_packages).collect();
        if !named.is_empty() {
            let with_incoming =
                |it: Found| if it.source.is_none() { Found { machine: Arc::clone(&after), ..it } } else { it };
            found.extend(TargetOptions { kernels: named, ..choice.clone() }.find(&now)?.into_iter().map(with_incoming));
        } else if found.is_empty() && !is_whole {
            let release = newest.ok_or_else(|| now.no_kernel())?;
            found.push(Found { machine: Arc::clone(&after), release, source: None });
        }

        let database = Arc::new(settings::database(&now.root, &choice.record_dirs)?);
        let overrides = Arc::new(choice.overrides(&now.root)?);
        let open = |Found { machine, release, source }: Found| {
            Target::open(machine, Some(release), source, Arc::clone(&database), Arc::clone(&overrides))
        };
        let kernels: Vec<Result<Target>> = found.into_par_iter().map(open).collect();
        let names = described.into_iter().flat_map(|package| [package.name].into_iter().chain(package.depends));
        Ok(Upgrade {
            expected: distinct(names),
            given: given?.into_iter().flatten().collect(),
            kernels: kernels.into_iter().collect::<Result<_>>()?,
            now,
            incoming,
            is_whole,
            builds,
        })
    }

    /// The kernel that a target takes the place of: the running one or, in a root that runs none, the newest other.
    pub fn present(&self, target: &Target) -> Option<Target> {
        let is_other = |release: &Release| target.source.is_some() || Some(release) != target.kernel.release.as_ref();
        let running = self.now.live.release.clone().filter(|release| self.now.has_kernel(release.as_str()));
        let release = running.or_else(|| self.now.releases().into_iter().rfind(is_other)).filter(is_other)?;
        Target::open(Arc::clone(&self.now), Some(release), None, target.database.clone(), Arc::default()).ok()
    }

    /// Whether a package is expected that has this program, going by its name.
    pub fn brings(&self, package: &str) -> bool {
        let has_it = |name: &String| format!("-{name}-").contains(&format!("-{package}-"));
        // Debian's headers depend on their compiler through a package such as linux-compiler-gcc-12-x86.
        self.expected.iter().any(has_it)
    }
}

/// Headers alone are a kernel to build for, but a transaction that has no more of one brings none.
fn kernels_in(incoming: &[Unpacked], needs_image: bool) -> Vec<Release> {
    let machine = archives::alone(incoming);
    let can_boot = |release: &Release| {
        let has_image = machine.kernel_files(File::Image, &machine.kernel_values(release.as_str())).next().is_some();
        has_image || machine.root.is_dir(format!("{}/kernel", machine.modules_dir(release.as_str())))
    };
    machine.releases_with_headers_too().into_iter().filter(|release| !needs_image || can_boot(release)).collect()
}
