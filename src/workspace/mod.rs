//! A workspace as written: its manifests, and the files that they name.

pub mod azure;
pub mod azure_names;
pub mod component;
pub mod condition;
pub mod content;
pub mod declarations;
pub mod document;
pub mod machine;
pub mod manifest;
pub mod network;
pub mod node;
pub mod release;
pub mod review;
pub mod scan;
pub mod serve;
pub mod settings;
pub mod target;
pub mod tree;
pub mod values;
pub mod windows_settings;

use crate::report::{Origin, Problem};
use anyhow::Result;
use content::{Content, Reading};
use document::Document;
use manifest::Manifest;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use tree::Tree;
use values::At;

pub const MANIFEST: &str = "vhdbuilder/vhd.toml";

/// Who wrote an entry. `Own` wins over `Builtin`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Author {
    Builtin,
    Own,
}

pub struct Workspace {
    /// Where paths start. With no workspace on disk, the folder that the search began in.
    pub root: PathBuf,
    /// The tree that wins comes first.
    pub trees: Vec<Tree>,
    /// In the order that they apply.
    pub documents: Vec<Document>,
    /// From the command line, for each target that has the setting.
    pub kubernetes_version: Option<release::KubernetesRelease>,
    /// Builtin's, if it is not extended. Its review rules and its provisioners hold all the same.
    unextended: Vec<Document>,
    contents: Mutex<HashMap<(String, Reading), Content>>,
}

/// An item of a manifest, with the document that it stands in.
pub struct Entry<'a, T> {
    pub item: &'a At<T>,
    pub document: &'a Document,
}

impl<T> Entry<'_, T> {
    pub fn origin(&self) -> Origin {
        self.document.origin(self.item)
    }
}

impl<T> std::ops::Deref for Entry<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.item
    }
}

impl Workspace {
    /// The nearest workspace at or above `start`, or else builtin.
    pub fn find(start: &Path) -> Result<Self> {
        let start = fs_err::canonicalize(start).map_err(|error| Problem::new(error.to_string()))?;
        match start.ancestors().find(|dir| dir.join(MANIFEST).exists()) {
            Some(root) => Self::open(root),
            None => Self::builtin(start),
        }
    }

    pub fn builtin(root: PathBuf) -> Result<Self> {
        let documents = Document::load_all(&Tree::Builtin, Author::Builtin)?;
        Ok(Self::new(root, vec![Tree::Builtin], documents, Vec::new()))
    }

    pub fn open(root: &Path) -> Result<Self> {
        let own = Tree::Folder(root.to_owned());
        let mut documents = Document::load_all(&own, Author::Own)?;
        let mut trees = vec![own];
        let mut builtin = Document::load_all(&Tree::Builtin, Author::Builtin)?;
        if documents.iter().any(|doc| doc.manifest.extends.is_some()) {
            documents.splice(0..0, builtin.drain(..));
            trees.push(Tree::Builtin);
        }
        Ok(Self::new(root.to_owned(), trees, documents, builtin))
    }

    fn new(
        root: PathBuf,
        trees: Vec<Tree>,
        documents: Vec<Document>,
        unextended: Vec<Document>,
    ) -> Self {
        Self {
            root,
            trees,
            documents,
            unextended,
            kubernetes_version: None,
            contents: Mutex::default(),
        }
    }

    /// Builtin's documents, extended or not, and then the workspace's own.
    pub fn with_defaults(&self) -> impl DoubleEndedIterator<Item = &Document> {
        self.unextended.iter().chain(&self.documents)
    }

    /// One list of every manifest, in the order that they apply.
    pub fn entries<'a, T: 'a>(
        &'a self,
        list: impl Fn(&'a Manifest) -> &'a Vec<At<T>>,
    ) -> impl Iterator<Item = Entry<'a, T>> {
        self.documents.iter().flat_map(move |document| {
            let items = list(&document.manifest).iter();
            items.map(move |item| Entry { item, document })
        })
    }

    /// The keys that any `[[set]]` assigns, whichever targets it is for.
    pub fn set_paths(&self) -> impl Iterator<Item = &Vec<String>> {
        let rules = self.documents.iter().flat_map(|document| &document.rules);
        rules.flat_map(|rule| &rule.assignments).map(|it| &it.path)
    }

    /// The tree that supplies `path`: a workspace's file hides builtin's of the same path.
    pub fn tree_with(&self, path: &str) -> Option<&Tree> {
        self.trees.iter().find(|tree| tree.has_file(path))
    }

    /// Reads a file once, however many targets use it.
    pub fn content(&self, path: &str, reading: Reading) -> Result<Option<Content>> {
        let mut contents = self.contents.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (path.to_owned(), reading);
        if let Some(content) = contents.get(&key) {
            return Ok(Some(content.clone()));
        }
        let Some(tree) = self.tree_with(path) else {
            return Ok(None);
        };
        let content = tree.content(path, reading)?;
        contents.insert(key, content.clone());
        Ok(Some(content))
    }

    /// The paths of the manifests, and of all that `content` has been asked for.
    pub fn paths_read(&self) -> Vec<String> {
        let contents = self.contents.lock().unwrap_or_else(PoisonError::into_inner);
        let own = self.documents.iter().filter(|it| it.author == Author::Own);
        let manifests = own.map(|document| document.source.name.clone());
        Vec::from_iter(manifests.chain(contents.keys().map(|(path, _)| path.clone())))
    }

    /// The file that an entry at `origin` names, which must exist.
    pub fn require(&self, path: &str, reading: Reading, origin: &Origin) -> Result<Content> {
        let content = self.content(path, reading)?;
        Ok(content.ok_or_else(|| self.missing(path, origin))?)
    }

    /// The files that `pattern` (a file, folder or glob) names for an entry by `author`.
    pub fn glob(&self, pattern: &str, author: Author) -> Result<Vec<tree::Match>> {
        for tree in &self.trees {
            if author == Author::Own || *tree == Tree::Builtin {
                let found = tree.glob(pattern)?;
                if !found.is_empty() {
                    return Ok(found);
                }
            }
        }
        Ok(Vec::new())
    }

    /// Says that `path` is not there, and which neighbour may have been meant.
    pub fn missing(&self, path: &str, origin: &Origin) -> Problem {
        let folder = path.split('/').next().unwrap_or_default();
        let neighbours = self
            .trees
            .iter()
            .flat_map(|tree| tree.files_under(folder).unwrap_or_default());
        Problem {
            message: format!("`{path}` matches no file"),
            ..Problem::unknown("file", path, neighbours)
        }
        .at(origin)
        .help("paths start at the folder that holds `vhdbuilder/`")
    }
}
