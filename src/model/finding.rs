//! One cause of a failure, with its evidence and its fixes.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::command::Command;

/// The stable name of a cause. Later releases may add more.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::EnumIter,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Code {
    OfedMismatch,
    OfedMissing,
    OfedAddonMissing,
    ProviderMismatch,
    WrongKernel,
    MissingSymbol,
    NoSymbolVersion,
    GplOnly,
    Namespace,
    DuplicateExport,
    Signature,
    Btf,
    Blacklisted,
    WrongArch,
    BadElf,
    DependencyRefused,
    HeaderMix,
    DummyModule,
    StaleCopy,
    ModuleMissing,
    EvidenceMissing,
    DevelMissing,
    BuildFailed,
    RuntimeFault,
    NotAModuleFault,
    Assumed,
    OutsideStablelist,
}

impl fmt::Display for Code {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

/// One cause, with its evidence and its fixes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Finding {
    /// The stable name of the cause. Readers must tolerate new ones.
    #[schemars(with = "String")]
    pub code: Code,
    pub severity: Severity,
    /// The cause in one line. Modules that fail for one reason have the same message.
    pub message: String,
    /// The evidence for this module, a sentence each.
    #[serde(default)]
    pub details: Vec<String>,
    /// Every symbol that the cause affects.
    pub symbols: Vec<Symbol>,
    /// Alternatives, best first.
    pub fixes: Vec<Fix>,
    /// Traps to know of before acting.
    #[serde(default)]
    pub notes: Vec<String>,
    /// For `dependency-refused`: the module at the bottom of the chain, whose own fault it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caused_by: Option<String>,
}

/// An import or export that a finding is about.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Symbol {
    pub name: String,
    /// The CRC that the module recorded.
    pub wanted: Option<String>,
    /// The CRC of the export that will load.
    pub found: Option<String>,
    /// The module that exports it, or `vmlinux`.
    pub provider: Option<String>,
    /// The provider's file, where it was read.
    #[serde(default)]
    pub provider_path: Option<String>,
    /// The CRC in the kernel's own copy of a provider that has been replaced.
    #[serde(default)]
    pub kernel_own: Option<String>,
}

/// One way to mend a cause.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Fix {
    pub summary: String,
    /// The folder in which to run the commands, where it matters and is known.
    pub cwd: Option<String>,
    /// Shell lines to run in order, stopping at the first that fails.
    pub commands: Vec<String>,
}

impl Finding {
    pub(crate) fn new(severity: Severity, code: Code, message: impl Into<String>) -> Finding {
        Finding {
            code,
            severity,
            message: message.into(),
            details: Vec::new(),
            symbols: Vec::new(),
            fixes: Vec::new(),
            notes: Vec::new(),
            caused_by: None,
        }
    }

    pub(crate) fn error(code: Code, message: impl Into<String>) -> Finding {
        Finding::new(Severity::Error, code, message)
    }

    pub(crate) fn warning(code: Code, message: impl Into<String>) -> Finding {
        Finding::new(Severity::Warning, code, message)
    }

    pub(crate) fn details(mut self, details: impl IntoIterator<Item = String>) -> Finding {
        self.details.extend(details);
        self
    }

    pub(crate) fn detail(self, detail: impl Into<String>) -> Finding {
        self.details([detail.into()])
    }

    pub(crate) fn symbols(mut self, symbols: impl IntoIterator<Item = Symbol>) -> Finding {
        self.symbols.extend(symbols);
        self
    }

    pub(crate) fn fixes(mut self, fixes: impl IntoIterator<Item = Fix>) -> Finding {
        self.fixes.extend(fixes);
        self
    }

    pub(crate) fn fix(self, fix: Fix) -> Finding {
        self.fixes([fix])
    }

    pub(crate) fn notes(mut self, notes: impl IntoIterator<Item = String>) -> Finding {
        self.notes.extend(notes);
        self
    }

    pub(crate) fn note(self, note: impl Into<String>) -> Finding {
        self.notes([note.into()])
    }
}

impl Symbol {
    pub(crate) fn named(name: impl Into<String>) -> Symbol {
        Symbol { name: name.into(), ..Symbol::default() }
    }
}

impl Fix {
    /// `summary` is an instruction with no capital and no full stop: "rebuild against OFED's headers".
    pub(crate) fn new(summary: impl Into<String>) -> Fix {
        Fix { summary: summary.into(), cwd: None, commands: Vec::new() }
    }

    pub(crate) fn run_all(mut self, commands: impl IntoIterator<Item = Command>) -> Fix {
        self.commands.extend(commands.into_iter().map(|command| command.to_string()));
        self
    }

    pub(crate) fn run(self, command: Command) -> Fix {
        self.run_all([command])
    }
}
