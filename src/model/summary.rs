//! Many machines' reports, summed up: what `modcheck summary --format json` prints.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::finding::{Fix, Severity};
use super::report::{InputError, PackageSummary, TargetSummary, Verdict};

#[derive(Default, Serialize)]
pub struct Summary {
    pub schema: u32,
    pub nodes: Vec<String>,
    /// The commonest first.
    pub setups: Vec<Setup>,
    /// Errors first, and of those the rarest first.
    pub causes: Vec<Cause>,
    /// Reports that could not be read, and the errors inside those that could. `input` is the node.
    pub errors: Vec<InputError>,
    /// What the nodes' reports warn of that belongs to no module, each with its nodes.
    pub warnings: BTreeMap<String, Vec<String>>,
    /// Only if some report is from `preflight`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upgrade: Option<Upgrade>,
}

/// Whether each node can take its new kernel. Every node is in one list.
#[derive(Default, Serialize)]
pub struct Upgrade {
    pub safe: Vec<String>,
    /// Something is certain to fail, and that is not accepted.
    pub not_safe: Vec<String>,
    /// A verdict is unknown, there was an error, or no kernel was checked by `preflight`.
    pub not_known: Vec<String>,
}

/// A kernel with its providers, and the nodes that have it.
#[derive(Serialize)]
pub struct Setup {
    #[serde(flatten)]
    pub target: TargetSummary,
    pub nodes: Vec<String>,
    /// Those of them on which some module is refused or defective.
    pub failing: Vec<String>,
}

#[derive(Serialize)]
pub struct Cause {
    pub code: String,
    /// Why a build failed, or will not be made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub severity: Severity,
    pub message: String,
    pub modules: Vec<String>,
    pub nodes: Vec<String>,
    /// The best fix, if it is the same everywhere.
    pub fix: Option<Fix>,
}

/// The part of a report that is summed up. Its codes are text, since a node may run a newer modcheck.
#[derive(Deserialize)]
pub struct NodeReport {
    pub schema: u32,
    #[serde(default)]
    pub command: Option<String>,
    pub targets: Vec<TargetSummary>,
    pub errors: Vec<InputError>,
    #[serde(default)]
    pub warnings: Vec<String>,
    pub results: Vec<NodeResult>,
}

#[derive(Deserialize)]
pub struct NodeResult {
    pub module: Option<String>,
    #[serde(default)]
    pub package: Option<PackageSummary>,
    #[serde(default)]
    pub target: Option<usize>,
    pub verdict: Verdict,
    pub accepted: bool,
    pub findings: Vec<NodeFinding>,
}

#[derive(Deserialize)]
pub struct NodeFinding {
    pub code: String,
    #[serde(default)]
    pub reason: Option<String>,
    pub severity: Severity,
    pub message: String,
    pub fixes: Vec<Fix>,
    #[serde(default)]
    pub caused_by: Option<String>,
}
