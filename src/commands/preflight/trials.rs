//! The outlook of each package, with trial builds.

use std::path::Path;

use crate::build::order;
use crate::build::package::ModulePackage;
use crate::build::trial::{Builder, TimeLimit, Trial};
use crate::build::upgrade::Upgrade;
use crate::diagnose::build::outlook::{BuildEvidence, Outlook};
use crate::model::Map;
use crate::model::error::{Error, Result};
use crate::model::package::PackageId;

pub struct Trials<'a> {
    pub upgrade: &'a Upgrade,
    pub builder: &'a Builder,
    pub limit: TimeLimit,
    pub progress: &'a dyn Fn(&str),
}

impl Trials<'_> {
    /// bash may find other settings than were read, and so the packages may come back in another order.
    pub fn outlooks(
        &self,
        mut packages: Vec<ModulePackage>,
        evidence: &BuildEvidence<'_>,
    ) -> (Vec<ModulePackage>, Vec<Outlook>) {
        let target = evidence.target;
        let is_wanted =
            |it: &ModulePackage| it.is_rebuilt() && !evidence.is_installed(it) && self.builder.lacks(it).is_none();
        let wanted: Vec<&ModulePackage> = packages.iter().filter(|package| is_wanted(package)).collect();
        let (total, mut number) = (wanted.len(), 0);
        let mut trial: Result<Trial<'_>> = match total {
            0 => Err(Error::new("there is nothing to build")),
            _ => Trial::new(self.upgrade, target, self.builder, &wanted, self.limit),
        };
        let mut errors: Map<PackageId, Error> = Map::default();
        for package in &mut packages {
            let run = is_wanted(package).then(|| trial.as_ref().map_err(Error::clone)?.settings(package));
            let run = run.and_then(|run| run.map_err(|error| errors.insert(package.id.clone(), error)).ok());
            package.conf = std::mem::take(&mut package.conf).with_run(run.unwrap_or_default());
        }
        let packages = order::providers_first(packages, &target.database);
        let outlooks = evidence.outlooks(
            &packages,
            Some(&mut |package| {
                errors.remove(&package.id).map_or(Ok(()), Err)?;
                number += 1;
                let what = format!("{} {} for {}", package.id.name, package.id.version, target.name);
                let announce = |cache: Option<&Path>| match cache {
                    None => (self.progress)(&format!("[{number}/{total}] building {what}")),
                    Some(dir) => (self.progress)(&format!("[{number}/{total}] {what}: cached in {}", dir.display())),
                };
                let providers = package.providers.iter().map(|at| packages[*at].id.clone()).collect();
                trial.as_mut().map_err(|error| error.clone())?.build(package, providers, &announce)
            }),
        );
        (packages, outlooks)
    }
}
