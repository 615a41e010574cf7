//! From the user's options to the kernels that modules are judged against.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::kernel_files::Table;
use super::machine::Machine;
use super::root::Root;
use super::target::{Extras, Target};
use super::{keys, settings};
use crate::model::error::{Error, Result};
use crate::model::prose::distinct;
use crate::model::release::Release;

/// Which machine and kernels to judge against. The default is the running kernel.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    pub root: Option<PathBuf>,
    /// Releases, or `all`.
    pub kernels: Vec<PathBuf>,
    pub symvers: Option<PathBuf>,
    pub extra_symvers: Vec<PathBuf>,
    /// A provider's development tree.
    pub tree: Option<PathBuf>,
    pub record_folders: Vec<PathBuf>,
    pub certificates: Vec<PathBuf>,
}

impl Choice {
    pub fn root(&self) -> Result<Root> {
        Root::on_disk(self.root.as_deref().unwrap_or(Path::new("/")))
    }

    pub fn targets(&self) -> Result<Vec<Target>> {
        let machine = Arc::new(Machine::new(self.root()?));
        let database = Arc::new(settings::database(&machine.root, &self.record_folders)?);
        let extras = Arc::new(self.extras(&machine.root)?);
        let open = |machine: &Arc<Machine>, release: Option<Release>| {
            Target::open(Arc::clone(machine), release, Arc::clone(&database), Arc::clone(&extras))
        };
        let bare = || Arc::new(Machine::new(Root::default()));

        if self.symvers.is_some() && self.kernels.is_empty() {
            // A table may be any kernel's. This machine's modules count only if it is this machine's.
            let installed = match machine.default_release() {
                Ok(release) => Some(open(&machine, Some(release))?),
                Err(error) if self.root.is_some() && !machine.releases().is_empty() => return Err(error),
                Err(_) => None,
            };
            let is_its_own = |target: &Target| self.root.is_some() || target.stale_tables.is_empty();
            return Ok(vec![installed.filter(is_its_own).map_or_else(|| open(&bare(), None), Ok)?]);
        }
        let releases = self.releases(&machine)?;
        if self.symvers.is_some() && releases.len() > 1 {
            return Err(Error::new("--symvers is the table of one kernel, but several were chosen"));
        }
        releases.into_par_iter().map(|release| open(&machine, Some(release))).collect()
    }

    /// For the commands that make sense for one kernel only.
    pub fn only_target(&self, command: &str) -> Result<Target> {
        match <[Target; 1]>::try_from(self.targets()?) {
            Ok([target]) => Ok(target),
            Err(_) => Err(Error::new(format!("`{command}` takes one kernel, but several were chosen"))),
        }
    }

    fn releases(&self, machine: &Machine) -> Result<Vec<Release>> {
        if self.kernels.is_empty() {
            return Ok(vec![machine.default_release()?]);
        }
        let mut releases = Vec::new();
        for kernel in self.kernels.iter().map(|kernel| kernel.to_string_lossy()) {
            match &*kernel {
                "all" if machine.releases().is_empty() => return Err(machine.no_kernel()),
                "all" => releases.extend(machine.releases()),
                release if self.symvers.is_some() => releases.push(Release::new(release)),
                release => releases.push(machine.named_release(release)?),
            }
        }
        Ok(distinct(releases))
    }

    fn extras(&self, root: &Root) -> Result<Extras> {
        let table = |path: &PathBuf| Table::given(path, root);
        let tree = |folder: &PathBuf| Ok((folder.clone(), table(&folder.join("Module.symvers"))?));
        let certificates: Vec<_> = self.certificates.iter().map(|path| keys::given(path)).collect::<Result<_>>()?;
        Ok(Extras {
            symvers: self.symvers.as_ref().map(table).transpose()?,
            extra_symvers: self.extra_symvers.iter().map(table).collect::<Result<_>>()?,
            tree: self.tree.as_ref().map(tree).transpose()?,
            certificates: certificates.into_iter().flatten().collect(),
        })
    }
}
