//! The sets of headers on this machine that a module may have been compiled with, and which of them is right.

use std::cell::OnceCell;
use std::path::Path;

use crate::diagnose::cause::Below;
use crate::diagnose::evidence::Headers;
use crate::diagnose::load::analysis::Analysis;
use crate::knowledge::family::File;
use crate::knowledge::provider::Provider;
use crate::knowledge::template::{self, Values};
use crate::model::evidence::WarnSite;
use crate::system::kernel::devel::Tree;
use crate::system::kernel::target::Target;
use crate::system::source::has_beside;

/// One set of headers. The kernel's may be spread over several directories.
pub struct HeaderSet {
    pub is_kernel: bool,
    trees: Vec<Tree>,
}

pub struct HeaderTrees<'a> {
    target: &'a Target,
    record: &'a Provider,
    analysis: &'a Analysis,
    below: &'a Below,
    expected: OnceCell<HeaderSet>,
    others: OnceCell<Vec<HeaderSet>>,
    /// The warnings of the provider's modules that will load, and of the in-tree copies of them.
    samples: [OnceCell<Vec<WarnSite>>; 2],
}

impl HeaderSet {
    pub fn text(&self, header: &str) -> Option<String> {
        self.trees.iter().find_map(|tree| tree.text(header))
    }

    pub fn has(&self, header: &str) -> bool {
        self.trees.iter().any(|tree| tree.has(header))
    }

    pub fn is_known(&self) -> bool {
        !self.trees.is_empty()
    }

    /// Whether a directory is one of these. A link may have led elsewhere at the time of the build, so none is followed.
    pub fn is_at(&self, dir: &str) -> bool {
        self.trees.iter().any(|tree| tree.resolved().is_some_and(|real| real == Path::new(dir)))
    }

    pub fn headers(&self) -> Headers {
        self.trees.first().filter(|_| !self.is_kernel).map_or(Headers::Kernel, |tree| Headers::At(tree.path.clone()))
    }
}

impl<'a> HeaderTrees<'a> {
    pub fn new(target: &'a Target, record: &'a Provider, below: &'a Below, analysis: &'a Analysis) -> HeaderTrees<'a> {
        let (expected, others, samples) = Default::default();
        HeaderTrees { target, record, analysis, below, expected, others, samples }
    }

    /// Whether nothing says which headers the provider replaces, so that most of a module's are rightly the kernel's.
    pub fn is_unrecorded(&self) -> bool {
        self.record.name.is_empty()
    }

    pub fn provider_title(&self) -> &str {
        &self.record.title
    }

    fn kernel(&self) -> HeaderSet {
        HeaderSet { is_kernel: true, trees: self.target.trees.of_kernel() }
    }

    pub fn expected(&self) -> &HeaderSet {
        let of_provider = |tree: Option<Tree>| HeaderSet { is_kernel: false, trees: tree.into_iter().collect() };
        self.expected.get_or_init(|| match self.below {
            Below::InTree(_) => self.kernel(),
            Below::Installed(_) => {
                of_provider(self.target.stack(&self.record.name).and_then(|stack| stack.devel.tree.clone()))
            }
            _ => {
                let mut trees = self.target.trees.of_provider(self.record).into_iter();
                of_provider(trees.find(|tree| self.is_same_release(tree) == Some(true)))
            }
        })
    }

    pub fn others(&self) -> &[HeaderSet] {
        self.others.get_or_init(|| {
            let is_expected =
                |tree: &Tree| self.expected().trees.iter().any(|expected| expected.resolved() == tree.resolved());
            let others = self.target.trees.of_provider(self.record).into_iter();
            let is_on_kernel = matches!(self.below, Below::InTree(_));
            let others =
                others.filter(|tree| !is_expected(tree) && (is_on_kernel || self.is_same_release(tree) == Some(false)));
            let others = others.map(|tree| HeaderSet { is_kernel: false, trees: vec![tree] });
            (!is_on_kernel).then(|| self.kernel()).into_iter().chain(others).collect()
        })
    }

    /// The lines of a header's warnings that are compiled into the modules which will load or, with `of_kernel`, into
    /// the in-tree copies. They stand in for headers that are not installed, but show only what they inline.
    pub fn sampled_lines(&self, of_kernel: bool, header: &str) -> Vec<u32> {
        let sites = self.samples[usize::from(of_kernel)].get_or_init(|| {
            let below = self.analysis.files_below().into_iter().filter(|file| self.record.modules.matches(&file.name));
            let files = below.filter_map(|file| {
                if of_kernel { self.target.inventory.in_tree_copy(&file.name) } else { Some(file.clone()) }
            });
            files.flat_map(|file| file.warn_sites()).collect()
        });
        let is_in_it = |site: &&WarnSite| self.split(&site.file).is_some_and(|(_, other)| other == header);
        sites.iter().filter(is_in_it).map(|site| site.line).collect()
    }

    /// The wrong one of the provider's trees that a directory is.
    pub fn other_at(&self, dir: &str) -> Option<&HeaderSet> {
        self.others().iter().find(|set| !set.is_kernel && set.is_at(dir))
    }

    /// A tree whose CRCs for the module's imports are those that will load has the same structures too.
    /// Nothing if there is no CRC to compare.
    fn is_same_release(&self, tree: &Tree) -> Option<bool> {
        let table = tree.table().ok()??;
        let imports = self.analysis.file.module.imports.iter().zip(&self.analysis.lookups);
        let pairs = imports.filter_map(|(import, lookup)| Some((table.symbols.get(&import.name)?.crc, lookup.crc())));
        pairs.filter(|pair| *pair != (None, None)).map(|(listed, loading)| listed == loading).min()
    }

    /// Splits the path of a header that the provider replaces into its tree and the rest.
    pub fn split<'p>(&self, path: &'p str) -> Option<(&'p str, &'p str)> {
        self.record.devel.replaced_headers.iter().find_map(|dir| {
            let start = path.rfind(&format!("{dir}/")).filter(|start| *start == 0 || path[..*start].ends_with('/'))?;
            Some((path[..start].trim_end_matches('/'), &path[start..]))
        })
    }

    /// Whether a directory, perhaps of another machine, is named as the provider's are.
    pub fn is_providers(&self, dir: &str) -> bool {
        dir.split('/').any(|part| self.record.names_dir(part))
    }

    /// The same for the kernel. Its build shortens the paths of its own headers to relative ones.
    pub fn is_kernels(&self, dir: &str) -> bool {
        let any = Values::default().with("kernel", "*");
        let mut places = self.target.family.places(File::Build).into_iter().filter_map(|place| place.fill(&any));
        let is_named_so = places.any(|place| template::matches(&format!("*{place}"), dir));
        match dir {
            "" | "." => !has_beside(&self.analysis.file, &self.record.devel.replaced_headers),
            _ => !self.is_providers(dir) && (is_named_so || self.kernel().is_at(dir)),
        }
    }
}
