//! A `.deb`: an ar archive that holds two tar archives.

use object::read::archive::ArchiveFile;

use super::walk_payload;
use crate::formats::archive::{self, tar};
use crate::model::error::ParseError;
use crate::model::package::{Content, Member, Package};

pub const MAGIC: &[u8] = b"!<arch>\ndebian-binary";
const LARGEST_CONTROL: u64 = 1 << 20;

pub fn read(bytes: &[u8], wanted: &dyn Fn(&str) -> bool) -> Result<Package, ParseError> {
    let control = match &members(bytes, "control.tar", LARGEST_CONTROL, &|path| path == "/control")?[..] {
        [Member { content: Content::File(text), .. }] => String::from_utf8_lossy(text).into_owned(),
        _ => return Err(ParseError::new("the package has no control file")),
    };
    let field = |name: &str| {
        let mut fields = control.lines().filter_map(|line| line.split_once(':'));
        let value = fields.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim().to_owned());
        value.ok_or_else(|| ParseError::new(format!("the package's control file has no {name} field")))
    };
    Ok(Package {
        name: field("Package")?,
        version: field("Version")?,
        members: members(bytes, "data.tar", archive::LARGEST_MEMBER, wanted)?,
    })
}

fn members(bytes: &[u8], part: &str, largest: u64, wanted: &dyn Fn(&str) -> bool) -> Result<Vec<Member>, ParseError> {
    let parts = ArchiveFile::parse(bytes).ok().into_iter().flat_map(|archive| archive.members().map_while(Result::ok));
    let payload =
        parts.filter(|found| found.name().starts_with(part.as_bytes())).find_map(|found| found.data(bytes).ok());
    let payload = payload.ok_or_else(|| ParseError::new(format!("the package is cut short, or has no {part}")))?;
    archive::collect(wanted, |collector| {
        collector.largest_member = largest;
        walk_payload(payload, |stream| tar::walk(stream, collector))
    })
}
