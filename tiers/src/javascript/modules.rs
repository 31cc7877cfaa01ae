//! Imports and exports, of which only those of values stay.

use std::collections::HashSet;

use oxc_ast::ast::*;
use oxc_span::GetSpan;

use super::eraser::{Eraser, is_only_a_type};

impl<'a> Eraser<'a> {
    /// Removes the imports and exports of types. Call it after the walk, which finds the names that are used.
    pub fn prune_imports_and_exports(&mut self, statements: &[Statement<'a>], keeps_unused: bool) {
        let types = names_of_types(statements);
        for statement in statements {
            let (specifiers, are_local) = match statement {
                Statement::ImportDeclaration(import) => {
                    self.prune_import(import, keeps_unused);
                    continue;
                }
                Statement::ExportNamedDeclaration(export) => (&export.specifiers, true),
                Statement::ExportFromDeclaration(export) => (&export.specifiers, false),
                _ => continue,
            };
            for it in specifiers {
                if it.export_kind.is_type() || are_local && types.contains(it.local.name().as_str())
                {
                    self.text.blank(it.span.start, it.span.end);
                    self.text.blank_next(it.span.end, ",");
                }
            }
        }
    }

    fn prune_import(&mut self, import: &ImportDeclaration<'a>, keeps_unused: bool) {
        let Some(all) = import.specifiers.as_ref() else { return };
        let mut clauses = Vec::new();
        let mut named = Vec::new();
        let mut kept = 0;
        for it in
            all.iter().filter(|one| keeps_unused || self.used.contains(one.local().name.as_str()))
        {
            let words = self.text.slice(it.span().start, it.span().end);
            match it {
                _ if is_type_import(import, it) => continue,
                ImportDeclarationSpecifier::ImportSpecifier(_) => named.push(words),
                _ => clauses.push(words.to_owned()),
            }
            kept += 1;
        }
        if kept == 0 {
            self.text.remove(import.span);
        } else if kept < all.len() {
            clauses.extend((!named.is_empty()).then(|| format!("{{ {} }}", named.join(", "))));
            let head = format!("import {} from", clauses.join(", "));
            self.text.replace(import.span.start, import.source.span.start, head);
        }
    }
}

fn is_type_import(import: &ImportDeclaration<'_>, it: &ImportDeclarationSpecifier<'_>) -> bool {
    import.import_kind.is_type()
        || matches!(it, ImportDeclarationSpecifier::ImportSpecifier(it) if it.import_kind.is_type())
}

/// Returns the top-level names that have no value.
fn names_of_types<'a>(statements: &[Statement<'a>]) -> HashSet<&'a str> {
    let mut types = HashSet::new();
    let mut values = HashSet::new();
    for statement in statements {
        let declaration = match statement {
            Statement::ExportDeclaration(export) => Some(&export.declaration),
            Statement::ImportDeclaration(import) => {
                let all = import.specifiers.iter().flatten();
                let typed = all.filter(|specifier| is_type_import(import, specifier));
                types.extend(typed.map(|specifier| specifier.local().name.as_str()));
                None
            }
            other => other.as_declaration(),
        };
        let Some(declaration) = declaration else { continue };
        let names = if is_only_a_type(declaration) { &mut types } else { &mut values };
        names.extend(declaration.id().map(|id| id.name.as_str()));
        if let Declaration::VariableDeclaration(variables) = declaration {
            let ids = variables
                .declarations
                .iter()
                .flat_map(|variable| variable.id.get_binding_identifiers());
            names.extend(ids.map(|id| id.name.as_str()));
        }
    }
    &types - &values
}
