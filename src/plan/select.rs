//! Selectors: a target's name, its SKU, a group or a glob.

use super::matrix::{Matrix, Row};
use crate::report::Problem;
use crate::workspace::values::glob;

impl Matrix<'_> {
    /// The rows that any selector names, in the matrix's order. No selector means all.
    pub fn select(&self, selectors: &[impl AsRef<str>]) -> Result<Vec<&Row>, Problem> {
        let mut chosen = vec![selectors.is_empty(); self.rows.len()];
        for selector in selectors {
            for index in self.resolve(selector.as_ref().trim())? {
                chosen[index] = true;
            }
        }
        let rows = self.rows.iter().zip(chosen);
        Ok(rows
            .filter_map(|(row, chosen)| chosen.then_some(row))
            .collect())
    }

    pub fn select_one(&self, selector: &str) -> Result<&Row, Problem> {
        match self.select(&[selector])?[..] {
            [row] => Ok(row),
            ref rows => Err(
                Problem::new(format!("`{selector}` names {} targets", rows.len()))
                    .help("name just one; `vhd matrix` lists them"),
            ),
        }
    }

    fn resolve(&self, selector: &str) -> Result<Vec<usize>, Problem> {
        let mut documents = self.workspace.documents.iter().rev();
        let group = documents.find_map(|doc| Some((doc, doc.manifest.groups.get(selector)?)));
        let Some((document, members)) = group else {
            return self.require(selector);
        };
        let is_inherited = self
            .workspace
            .documents
            .iter()
            .any(|d| d.author > document.author);
        let mut indices = Vec::new();
        for member in members {
            let excluded = member.strip_prefix('!');
            match self.require(excluded.unwrap_or(member)) {
                Ok(found) if excluded.is_some() => indices.retain(|at| !found.contains(at)),
                Ok(found) => indices.extend(found),
                // The workspace has removed a member of one of builtin's groups.
                Err(_) if is_inherited => {}
                Err(problem) => return Err(problem.at(&document.origin(member))),
            }
        }
        Ok(indices)
    }

    fn require(&self, selector: &str) -> Result<Vec<usize>, Problem> {
        let glob = glob(selector)?;
        let mut found: Vec<usize> = (0..self.rows.len())
            .filter(|&at| self.rows[at].names().iter().any(|name| glob.is_match(name)))
            .collect();
        if found.is_empty() {
            if let Some((_, why)) = self.left_out.iter().find(|(name, _)| glob.is_match(name)) {
                return Err(why.clone());
            }
            let known = self.rows.iter().flat_map(Row::names);
            return Err(Problem::unknown("target", selector, known).help("`vhd matrix` lists them"));
        }
        // No builder of disks can make one, so a glob that is meant for disks must not take it.
        let is_container = |at: usize| self.rows[at].is_container;
        if !found.iter().all(|&at| is_container(at)) {
            found.retain(|&at| !(is_container(at) && self.is_optional(&self.rows[at].target)));
        }
        Ok(found)
    }
}

impl Row {
    fn names(&self) -> [&str; 2] {
        [&self.target.name, &self.sku]
    }
}
