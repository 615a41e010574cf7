//! The script that every package manager runs. It holds the settings, and the hook is enabled while it exists.

use std::path::Path;

use crate::model::command::is_plain;
use crate::model::error::{Error, Result};
use crate::system::io::file::unreadable;
use crate::system::io::root::Root;

pub const PATH: &str = "/etc/modcheck/preflight-hook";
/// The one status with which `modcheck preflight hook` stops a transaction.
pub const STOP: u8 = 10;
/// The status with which it has the script ask the user, and the variable by which a script says that it can.
pub const ASK: u8 = 11;
pub const CAN_ASK: &str = "MODCHECK_HOOK_ASKS";
/// The script tries these after its own program.
pub const USUAL_PROGRAMS: [&str; 2] = ["/usr/local/bin/modcheck", "/usr/bin/modcheck"];

/// The present one first.
const FORMATS: [&str; 2] = [include_str!("format-2/preflight-hook"), include_str!("format-1/preflight-hook")];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub program: String,
    pub build: bool,
    pub block: bool,
    /// The limit on a whole run, in seconds.
    pub timeout: u32,
}

/// This program or, in a root that does not hold it, the one that a package installs.
pub fn program_for(root: &Root) -> Result<String> {
    let this = std::env::current_exe().map_err(|error| unreadable("modcheck's own path", &error))?;
    let program = root.target_path(&this).unwrap_or_else(|| Path::new(USUAL_PROGRAMS[1]).to_owned());
    let plain = program.to_str().filter(|program| is_plain(program)).map(str::to_owned);
    plain.ok_or_else(|| Error::at(program, "the hook cannot name this path; install modcheck in /usr/local/bin"))
}

impl Settings {
    pub(super) fn text(&self) -> String {
        self.in_format(FORMATS[0])
    }

    fn in_format(&self, format: &str) -> String {
        let options = [self.build.then_some("--build"), self.block.then_some("--block")];
        format
            .replacen("@SECONDS@", &self.timeout.to_string(), 1)
            .replacen("@OPTIONS@", &options.into_iter().flatten().collect::<Vec<_>>().join(" "), 1)
            .replacen("@PROGRAM@", &self.program, 1)
    }

    /// None unless the text is just what these settings give.
    pub(super) fn parse(text: &str) -> Option<Settings> {
        let value =
            |name: &str| text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix("=\"")?.strip_suffix('"'));
        let options = value("options")?;
        let settings = Settings {
            program: value("program")?.to_owned(),
            build: options.contains("--build"),
            block: options.contains("--block"),
            timeout: value("seconds")?.parse().ok()?,
        };
        FORMATS.iter().any(|format| settings.in_format(format) == text).then_some(settings)
    }
}
