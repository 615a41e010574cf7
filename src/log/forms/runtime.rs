//! Errors from modules that have loaded, and from the programs that use them.

use super::Action::{Does, Says};
use super::Form;
use crate::formats::log_pattern::{Found, Slot, flowed};
use crate::log::fold::Fold;
use crate::log::messages::{Message, RuntimeFault, Subject};
use crate::model::Name;
use crate::model::errno::Errno;

pub const FORMS: &[Form] = &[
    ("{name}: Error -{number} ^posting {word}", Does(posting)),
    ("{word}() ^failed: -{number}", Does(call)),
    ("{word}() ^failed (-{number})", Does(call)),
    ("{word}() ^failed -{number}", Does(call)),
    ("{word} ^failed: -{number}", Does(call)),
    ("{word} ^failed (-{number})", Does(call)),
    ("{word}({token} ^failed (-{number})", Does(|found, fold| kernel_call(found, fold, found.name(0), 2))),
    // IPoIB has the words of the user-space tools, with a kernel's negative error after them.
    (
        "failed to ^modify QP to {word}: -{number}",
        Does(|found, fold| kernel_call(found, fold, "ib_modify_qp".into(), 1)),
    ),
    ("Failed to ^modify QP to {word}", Says(modify_qp)),
    ("failed to ^modify QP to {word}", Says(modify_qp)),
    ("Failed to ^modify QP {token} to {word}", Says(modify_qp)),
    ("^ibv_{word} failed", Says(verbs_call)),
    ("^ibv_{word}() failed", Says(verbs_call)),
    ("cma event ^RDMA_CM_EVENT_{word}, error", Says(|_| user_call("the connection manager".into()))),
    ("No ^IB devices found", Says(no_device)),
    ("Failed to get ^IB devices list", Says(no_device)),
    ("No ^RDMA devices were detected", Says(no_device)),
    ("Failed to write to ^/dev/nvme-fabrics:", Does(fabrics)),
    ("no handler found for ^transport rdma", Does(no_transport)),
    ("NVRM: API ^mismatch: the client has the version {release}", Does(api_mismatch)),
    ("NVRM: API ^mismatch: the client '{quoted}' (pid {number})", Does(api_mismatch_of_program)),
    (
        "failing symbol_get of ^non-GPLONLY symbol {word}",
        Says(|found| Message::Runtime(RuntimeFault::SymbolGet(found.name(0)))),
    ),
];

fn posting(found: &mut Found<'_>, fold: &mut Fold) {
    if found.bytes(0).ends_with(b"rdma") {
        // Where the line breaks were deleted, the line before is stuck to the tag.
        let tag = ["svcrdma", "xprtrdma"].into_iter().find(|tag| found.bytes(0).ends_with(tag.as_bytes()));
        let tags = vec![tag.map_or_else(|| found.module(0), Name::from)];
        let call = compact_str::format_compact!("posting {}", found.text(2));
        fold.add(found, Message::Runtime(RuntimeFault::Call { tags, call, error: found.errno(1) }));
    }
}

fn call(found: &mut Found<'_>, fold: &mut Fold) {
    kernel_call(found, fold, found.name(0), 1);
}

fn kernel_call(found: &Found<'_>, fold: &mut Fold, call: Name, error_slot: usize) {
    if !["rdma_", "ib_"].iter().any(|prefix| call.starts_with(prefix)) {
        return;
    }
    // A message's own tags are the last words before it. A time or a process number ends them.
    let words = found.line_behind(120).split(u8::is_ascii_whitespace).rev().filter(|word| !word.is_empty());
    let tag = |word: &[u8]| {
        let word = word.strip_suffix(b":").unwrap_or(word);
        let name = &word[word.len() - Slot::Word.at_end(word)?..];
        (name[0].is_ascii_alphabetic() && name != b"kernel").then(|| Name::from_utf8_lossy(name))
    };
    let tags = words.map_while(tag).take(3).collect();
    fold.add(found, Message::Runtime(RuntimeFault::Call { tags, call, error: found.errno(error_slot) }));
}

fn user_call(call: Name) -> Message {
    Message::Runtime(RuntimeFault::UserCall(call))
}

fn modify_qp(_: &mut Found<'_>) -> Message {
    user_call("ibv_modify_qp".into())
}

fn verbs_call(found: &mut Found<'_>) -> Message {
    user_call(compact_str::format_compact!("ibv_{}", found.text(0)))
}

fn no_device(_: &mut Found<'_>) -> Message {
    Message::Runtime(RuntimeFault::NoDevice)
}

/// Any other error comes from the network or the target, and so shows that the transport is there.
fn fabrics(found: &mut Found<'_>, fold: &mut Fold) {
    if found.take_error() == Some(Errno::INVAL) {
        add_fabrics(found, fold, false);
    }
}

fn no_transport(found: &mut Found<'_>, fold: &mut Fold) {
    add_fabrics(found, fold, true);
}

fn add_fabrics(found: &Found<'_>, fold: &mut Fold, no_transport: bool) {
    let message = Message::Runtime(RuntimeFault::Fabrics { no_transport });
    fold.add_to(Subject::Module("nvme_rdma".into()), None, found, message);
}

/// The driver's message runs over several lines, each of which can have a prefix.
fn version_after(text: &str, words: &str) -> Option<Name> {
    let rest = text.split_once(words)?.1.split_once("version ")?.1;
    Some(rest[..Slot::Release.at_start(rest.as_bytes())?].into())
}

fn add_api_mismatch(found: &Found<'_>, fold: &mut Fold, client: Name) {
    let module = version_after(&flowed(found.ahead(320)), "this kernel module");
    let message = Message::Runtime(RuntimeFault::ApiMismatch { client, module });
    fold.add_to(Subject::Module("nvidia".into()), None, found, message);
}

fn api_mismatch(found: &mut Found<'_>, fold: &mut Fold) {
    add_api_mismatch(found, fold, found.name(0));
}

fn api_mismatch_of_program(found: &mut Found<'_>, fold: &mut Fold) {
    if let Some(client) = version_after(&flowed(found.ahead(160)), "has the") {
        add_api_mismatch(found, fold, client);
    }
}
