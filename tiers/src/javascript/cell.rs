//! From a cell to its plan, which `guest/node/shared/cells.cjs` carries out.
//!
//! The cell becomes the body of an async function, and what it declares at its top level becomes
//! global. Every line stays where it was.

use oxc_allocator::Allocator;
use oxc_ast::ast::*;
use oxc_ast_visit::{Visit, walk};
use oxc_parser::Parser;
use oxc_span::{GetSpan, SourceType, Span};
use serde_json::{Map, Value, json};

use super::eraser::first_error;
use super::text::Text;

struct Planner<'a> {
    text: Text<'a>,
    imports: Vec<Value>,
    /// What must exist before the body runs: each `var`, `let` and function.
    variables: Vec<&'a str>,
    /// The functions that close over nothing but globals.
    portable: Vec<&'a str>,
    /// Each function declaration, with its name.
    functions: Vec<(Span, &'a str)>,
    /// How many functions the walk is inside.
    depth: usize,
}

/// Returns a cell's plan, or what is wrong with the source.
pub fn plan(source: &str) -> Result<Value, String> {
    // As at node's prompt, what could be a block or an object is an object.
    let code = source.trim();
    if code.starts_with('{') && code.ends_with('}') {
        let plan = plan_as_written(&format!("({source})"));
        if plan.is_ok() {
            return plan;
        }
    }
    plan_as_written(source)
}

fn plan_as_written(source: &str) -> Result<Value, String> {
    let allocator = Allocator::default();
    let parsed = Parser::new(&allocator, source, SourceType::mjs()).parse();
    first_error(&parsed, source)?;
    let Program { hashbang, directives, body, .. } = &parsed.program;
    let mut planner = Planner {
        text: Text::new(source),
        imports: Vec::new(),
        variables: Vec::new(),
        portable: Vec::new(),
        functions: Vec::new(),
        depth: 0,
    };
    for it in hashbang.iter() {
        planner.text.blank(it.span.start, it.span.end);
    }
    let is_code = |statement: &&Statement<'_>| !matches!(statement, Statement::EmptyStatement(_));
    let mut statements = body.iter().filter(is_code);
    let last = statements.next_back();
    for statement in statements {
        planner.top(statement);
    }
    match (last, directives.last()) {
        (Some(Statement::ExpressionStatement(it)), _) => {
            planner.return_value(it.span, &it.expression)
        }
        (Some(other), _) => planner.top(other),
        // A string that stands alone is parsed as a directive.
        (None, Some(it)) => planner.text.insert(
            it.span.end,
            format!(";return[{}]", {
                planner.text.slice(it.expression.span.start, it.expression.span.end)
            }),
        ),
        (None, None) => {}
    }
    Ok(planner.finish(directives.iter().any(Directive::is_use_strict)))
}

impl<'a> Planner<'a> {
    fn top(&mut self, statement: &Statement<'a>) {
        match statement {
            Statement::ImportDeclaration(import) => self.import(import),
            Statement::ExportDeclaration(export) => {
                self.text.blank(export.span.start, export.declaration.span().start);
                self.declare(&export.declaration);
            }
            Statement::ExportDefaultDeclaration(export) => self.export_default(export),
            other if other.is_module_declaration() => self.text.remove(other.span()),
            other => match other.as_declaration() {
                Some(declaration) => self.declare(declaration),
                None => self.visit_statement(other),
            },
        }
    }

    /// Returns the last expression's value from the cell. It goes in an array, so that a promise is not waited for.
    fn return_value(&mut self, statement: Span, value: &Expression<'a>) {
        self.text.insert(statement.start, ";return[(");
        self.visit_expression(value);
        self.text.insert(value.span().end, ")]");
    }

    fn import(&mut self, import: &ImportDeclaration<'a>) {
        let names = import.specifiers.iter().flatten().map(|specifier| {
            let key = match specifier {
                ImportDeclarationSpecifier::ImportSpecifier(it) => {
                    Some(it.imported.name().as_str())
                }
                ImportDeclarationSpecifier::ImportDefaultSpecifier(_) => Some("default"),
                ImportDeclarationSpecifier::ImportNamespaceSpecifier(_) => None,
            };
            json!([specifier.local().name.as_str(), key])
        });
        let attributes = import.with_clause.as_ref().map(|clause| {
            let pairs = clause.with_entries.iter();
            pairs.map(|entry| {
                (entry.key.as_arena_str().to_string(), entry.value.value.as_str().into())
            })
        });
        self.imports.push(json!({
            "from": import.source.value.as_str(),
            "attributes": attributes.map(Iterator::collect::<Map<_, _>>),
            "names": names.collect::<Vec<_>>(),
        }));
        self.text.remove(import.span);
    }

    fn export_default(&mut self, export: &ExportDefaultDeclaration<'a>) {
        let inner = export.declaration.span();
        self.text.blank(export.span.start, inner.start);
        match &export.declaration {
            ExportDefaultDeclarationKind::FunctionDeclaration(it) if it.id.is_some() => {
                self.hoist(it);
            }
            ExportDefaultDeclarationKind::ClassDeclaration(it) if it.id.is_some() => self.class(it),
            other => {
                self.text.insert(inner.start, ";(");
                self.visit_export_default_declaration_kind(other);
                self.text.insert(inner.end, ");");
            }
        }
    }

    fn declare(&mut self, declaration: &Declaration<'a>) {
        match declaration {
            Declaration::FunctionDeclaration(function) => self.hoist(function),
            Declaration::ClassDeclaration(class) => self.class(class),
            Declaration::VariableDeclaration(it) if it.kind.is_const() => self.constants(it),
            Declaration::VariableDeclaration(it) if !it.kind.is_using() => self.assign(it, true),
            other => self.visit_declaration(other),
        }
    }

    fn hoist(&mut self, function: &Function<'a>) {
        let (Some(id), Some(body)) = (&function.id, &function.body) else { return };
        let name = id.name.as_str();
        // Its own name would hide the global, which may come to hold another function.
        let is_recursive = self.text.slice(id.span.end, body.span.end).contains(name);
        if is_recursive {
            self.text.blank(id.span.start, id.span.end);
        }
        self.visit_formal_parameters(&function.params);
        self.visit_function_body(body);
        self.variables.push(name);
        self.portable.push(name);
        self.functions.push((function.span, name));
    }

    fn class(&mut self, class: &Class<'a>) {
        let name = class.id.as_ref().map_or("", |id| id.name.as_str());
        self.text.insert(class.span.start, ";{");
        self.visit_class(class);
        self.text.insert(class.span.end, format!("$rung.variable({{{name}}})}}"));
    }

    /// Declares each constant in a block of its own, and then makes it global.
    fn constants(&mut self, all: &VariableDeclaration<'a>) {
        self.text.insert(all.span.start, ";{");
        for (index, one) in all.declarations.iter().enumerate() {
            let names = names_in(one);
            if one.init.as_ref().is_some_and(Expression::is_function) {
                self.portable.extend(&names);
            }
            self.visit_variable_declarator(one);
            self.text.insert(one.span.end, format!(";$rung.constant({{{}}})}}", names.join(",")));
            if index + 1 < all.declarations.len() {
                self.text.blank_next(one.span.end, ",");
                self.text.insert(one.span.end, "{const ");
            }
        }
    }

    /// Turns a `var` or a `let` into assignments.
    fn assign(&mut self, all: &VariableDeclaration<'a>, is_statement: bool) {
        let opening = if is_statement { "void(" } else { "" };
        self.text.replace(all.span.start, all.span.start + 3, opening);
        let mut end = all.span.end;
        for one in &all.declarations {
            self.variables.extend(names_in(one));
            self.visit_variable_declarator(one);
            if one.init.is_none() && !all.kind.is_var() {
                self.text.insert(one.span.end, "=void 0");
            }
            end = one.span.end;
        }
        if is_statement {
            self.text.insert(end, if end < all.span.end { ")" } else { ");" });
        }
    }

    fn is_global(&self, declaration: &VariableDeclaration<'a>) -> bool {
        self.depth == 0 && declaration.kind.is_var()
    }

    fn finish(mut self, is_strict: bool) -> Value {
        let opening = if is_strict { "'use strict';" } else { "" };
        let mut functions = opening.to_owned();
        let mut from = 0;
        for (span, name) in &self.functions {
            functions.extend(self.text.slice(from, span.start).matches('\n'));
            functions += &format!("{name}={};", self.text.cut(*span));
            from = span.end;
        }
        let body = String::from_utf8_lossy(&self.text.finish()).into_owned();
        json!({
            "imports": self.imports,
            "variables": self.variables,
            "portable": self.portable,
            "opening": opening,
            "functions": functions,
            "body": format!("(async()=>{{{body}\n}})"),
        })
    }
}

fn names_in<'a>(declarator: &VariableDeclarator<'a>) -> Vec<&'a str> {
    declarator.id.get_binding_identifiers().iter().map(|id| id.name.as_str()).collect()
}

impl<'a> Visit<'a> for Planner<'a> {
    fn visit_statement(&mut self, it: &Statement<'a>) {
        match it {
            Statement::VariableDeclaration(all) if self.is_global(all) => self.assign(all, true),
            other => walk::walk_statement(self, other),
        }
    }

    /// The walk gets here only for the head of a loop.
    fn visit_variable_declaration(&mut self, it: &VariableDeclaration<'a>) {
        if self.is_global(it) {
            self.assign(it, false)
        } else {
            walk::walk_variable_declaration(self, it)
        }
    }

    fn visit_function_body(&mut self, it: &FunctionBody<'a>) {
        self.depth += 1;
        walk::walk_function_body(self, it);
        self.depth -= 1;
    }

    fn visit_static_block(&mut self, it: &StaticBlock<'a>) {
        self.depth += 1;
        walk::walk_static_block(self, it);
        self.depth -= 1;
    }

    fn visit_import_expression(&mut self, it: &ImportExpression<'a>) {
        self.text.insert(it.span.start, "$rung.");
        walk::walk_import_expression(self, it);
    }

    fn visit_import_meta(&mut self, it: &ImportMeta) {
        self.text.replace(it.span.start, it.span.end, "$rung.meta");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declarations_become_global_and_lines_stay() {
        for (cell, functions, body) in [
            ("let a = 1, b\nb", "", "void(a=1,b=void0);\n;return[(b)]"),
            ("for (var i of a) var j; else_", "", "for(iofa)void(j);;return[(else_)]"),
            (
                "const a = 1, [b] = a;",
                "",
                ";{consta=1;$rung.constant({a})}{const[b]=a;$rung.constant({b})};",
            ),
            ("f()\nfunction f() {\nvar a }", "\nf=function(){\nvara};", "f()\n;\n"),
            ("export class A {}", "", ";{classA{}$rung.variable({A})}"),
            ("{ a: import('m') }", "", ";return[(({a:$rung.import('m')}))]"),
        ] {
            let plan = plan(cell).unwrap();
            let bare = |key: &str| plan[key].as_str().unwrap().replace(' ', "");
            assert_eq!(bare("functions").replace("functionf", "function"), functions, "{cell}");
            assert_eq!(bare("body"), format!("(async()=>{{{body}\n}})"), "{cell}");
        }
    }
}
