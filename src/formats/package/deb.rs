//! A `.deb`: an ar archive that holds two tar archives.

use object::read::archive::ArchiveFile;

use super::{Wanted, dpkg_status, walk_payload};
use crate::formats::archive::{self, tar};
use crate::model::error::ParseError;
use crate::model::package::{Content, Contents, Holds, Member, Package};

pub const MAGIC: &[u8] = b"!<arch>\ndebian-binary";
const LARGEST_CONTROL: u64 = 1 << 20;
const LARGEST_LIST: u64 = 32 << 20;

pub fn read(bytes: &[u8], wanted: Option<Wanted<'_>>) -> Result<Package, ParseError> {
    let control = match &members(bytes, "control.tar", LARGEST_CONTROL, Wanted::in_memory(&|path| path == "/control"))?
        .members[..]
    {
        [Member { content: Content::File(text), .. }] => String::from_utf8_lossy(text).into_owned(),
        _ => return Err(ParseError::new("the package has no control file")),
    };
    let package = dpkg_status::package(&control)
        .map_err(|field| ParseError::new(format!("the package's control file has no {field} field")))?;
    let contents = wanted.map(|wanted| members(bytes, "data.tar", archive::LARGEST_MEMBER, wanted)).transpose()?;
    let holds = if wanted.is_none() { holds(bytes) } else { Holds::default() };
    Ok(Package { holds, contents: contents.unwrap_or_default(), ..package })
}

/// By `md5sums`, which a package need not have.
fn holds(bytes: &[u8]) -> Holds {
    let list =
        members(bytes, "control.tar", LARGEST_LIST, Wanted::in_memory(&|path| path == "/md5sums")).unwrap_or_default();
    let [Member { content: Content::File(text), .. }] = &list.members[..] else { return Holds::default() };
    let text = String::from_utf8_lossy(text);
    text.lines().filter_map(|line| line.split_once("  ")).fold(Holds::default(), |holds, (_, path)| holds.with(path))
}

fn members(bytes: &[u8], part: &str, largest: u64, wanted: Wanted<'_>) -> Result<Contents, ParseError> {
    let parts = ArchiveFile::parse(bytes).ok().into_iter().flat_map(|archive| archive.members().map_while(Result::ok));
    let payload =
        parts.filter(|found| found.name().starts_with(part.as_bytes())).find_map(|found| found.data(bytes).ok());
    let payload = payload.ok_or_else(|| ParseError::new(format!("the package is cut short, or has no {part}")))?;
    archive::collect_contents(wanted, |collector| {
        collector.largest_member = largest;
        walk_payload(payload, |stream| tar::walk(stream, collector))
    })
}
