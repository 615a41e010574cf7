//! rpm's database. It has three formats, so rpm itself is asked.

use std::io::{BufRead, BufReader};
use std::time::{Duration, Instant};

use super::Listed;
use crate::model::package::Package;
use crate::model::version::PackageFormat;
use crate::system::io::process::{Running, supervised};
use crate::system::io::root::Root;

const DATABASES: [&str; 2] = ["/usr/lib/sysimage/rpm", "/var/lib/rpm"];
/// SQLite's, SUSE's and Berkeley DB's.
const FORMATS: [&str; 3] = ["rpmdb.sqlite", "Packages.db", "Packages"];
const QUERY: &str = r"P %{NAME} %{VERSION}-%{RELEASE}\n[R %{REQUIRENAME}\n][F %{FILENAMES}\n]";
/// rpm waits for a database that is locked.
const LONGEST_QUERY: Duration = Duration::from_secs(30);

pub fn installed(root: &Root) -> Option<Vec<Listed>> {
    // rpm would make a database where there is none.
    let dir = DATABASES.iter().find(|dir| FORMATS.iter().any(|file| root.exists(format!("{dir}/{file}"))))?;
    let mut command = supervised("rpm", Duration::from_secs(1));
    command.env("LC_ALL", "C").arg("--dbpath").arg(root.host_path(&root.resolve(dir).ok()?).ok()?);
    command.args(["--query", "--all", "--nodigest", "--nosignature", "--queryformat", QUERY]);
    let start = Instant::now();
    let mut is_late = || start.elapsed() > LONGEST_QUERY;
    let (mut rpm, mut all) = (Running::start(command, true, &mut is_late).ok()?, Vec::<Listed>::new());
    for line in BufReader::new(&mut rpm).split(b'\n') {
        match (String::from_utf8_lossy(&line.ok()?).split_once(' '), all.last_mut()) {
            (Some(("P", id)), _) => {
                let (name, version) = id.split_once(' ').map(|(name, version)| (name.into(), version.into()))?;
                all.push(Listed::new(Package { format: PackageFormat::Rpm, name, version, ..Package::default() }));
            }
            (Some(("R", name)), Some(last)) => last.package.depends.push(name.to_owned()),
            (Some(("F", path)), Some(last)) => last.add(path),
            // It can give up on a part of the database, and still end well.
            (Some(("error:", _)), _) => return None,
            _ => {}
        }
    }
    rpm.finish().ok()??.success().then_some(all)
}
