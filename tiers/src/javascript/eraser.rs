//! Walks the syntax tree, and blanks what is only about types.

use std::collections::HashSet;

use oxc_allocator::Allocator;
use oxc_ast::ast::*;
use oxc_ast_visit::{Visit, walk};
use oxc_parser::{ParseOptions, Parser, ParserReturn};
use oxc_span::{GetSpan, SourceType, Span};

use super::text::Text;

pub struct Eraser<'a> {
    pub text: Text<'a>,
    /// The names that are used as values, in any scope.
    pub used: HashSet<&'a str>,
    /// The enums so far, which a later one of the same name adds to.
    pub enums: HashSet<&'a str>,
    /// How many blocks the walk is inside.
    pub blocks: usize,
    /// The first thing that cannot be run.
    refusal: Option<String>,
}

/// Returns the JavaScript, or why there is none. A cell keeps the imports that only a later one may use.
pub fn erase(source: &str, is_cell: bool) -> Result<Vec<u8>, String> {
    let allocator = Allocator::default();
    let options = ParseOptions { allow_return_outside_function: true, ..ParseOptions::default() };
    let parser = Parser::new(&allocator, source, SourceType::ts().with_unambiguous(true));
    let parsed = parser.with_options(options).parse();
    first_error(&parsed, source)?;
    let mut eraser = Eraser {
        text: Text::new(source),
        used: HashSet::new(),
        enums: HashSet::new(),
        blocks: 0,
        refusal: None,
    };
    eraser.visit_program(&parsed.program);
    eraser.prune_imports_and_exports(&parsed.program.body, is_cell);
    eraser.refusal.map_or_else(|| Ok(eraser.text.finish()), Err)
}

pub fn first_error(parsed: &ParserReturn<'_>, source: &str) -> Result<(), String> {
    let Some(error) = parsed.diagnostics.iter().next() else { return Ok(()) };
    let at = error.labels.iter().next().map_or(0, |label| label.offset());
    Err(format!("line {}: {}", Text::new(source).line_of(at), error.message))
}

/// Whether nothing is left of `declaration` at run time.
pub fn is_only_a_type(declaration: &Declaration<'_>) -> bool {
    match declaration {
        _ if declaration.declare() => true,
        Declaration::FunctionDeclaration(function) => function.body.is_none(),
        Declaration::TSTypeAliasDeclaration(_) | Declaration::TSInterfaceDeclaration(_) => true,
        Declaration::TSImportEqualsDeclaration(import) => import.import_kind.is_type(),
        Declaration::TSNamespaceDeclaration(namespace) => match &namespace.body {
            TSNamespaceDeclarationBody::TSModuleBlock(block) => block.body.iter().all(is_erased),
            TSNamespaceDeclarationBody::TSNamespaceDeclaration(_) => false,
        },
        _ => false,
    }
}

fn is_erased(statement: &Statement<'_>) -> bool {
    match statement {
        Statement::ExportDeclaration(export) => is_only_a_type(&export.declaration),
        Statement::ExportAllDeclaration(export) => export.export_kind.is_type(),
        Statement::ExportFromDeclaration(export) => export.export_kind.is_type(),
        Statement::ExportNamedDeclaration(export) => export.export_kind.is_type(),
        Statement::ExportDefaultDeclaration(export) => match &export.declaration {
            ExportDefaultDeclarationKind::FunctionDeclaration(function) => function.body.is_none(),
            other => matches!(other, ExportDefaultDeclarationKind::TSInterfaceDeclaration(_)),
        },
        Statement::TSNamespaceExportDeclaration(_) => true,
        other => other.as_declaration().is_some_and(is_only_a_type),
    }
}

impl<'a> Eraser<'a> {
    fn refuse(&mut self, span: Span, what: &str) {
        if self.refusal.is_none() {
            let line = self.text.line_of(span.start);
            self.refusal = Some(format!("line {line}: rung cannot run {what}"));
        }
    }

    fn blank(&mut self, span: Span) {
        self.text.blank(span.start, span.end);
    }

    fn keep_only(&mut self, expression: &Expression<'a>, whole: Span) {
        self.visit_expression(expression);
        self.text.blank(expression.span().end, whole.end);
    }
}

impl<'a> Visit<'a> for Eraser<'a> {
    fn visit_statement(&mut self, it: &Statement<'a>) {
        if is_erased(it) {
            return self.text.remove(it.span());
        }
        walk::walk_statement(self, it);
        self.text.close(it.span());
    }

    fn visit_block_statement(&mut self, it: &BlockStatement<'a>) {
        self.blocks += 1;
        walk::walk_block_statement(self, it);
        self.blocks -= 1;
    }

    fn visit_identifier_reference(&mut self, it: &IdentifierReference<'a>) {
        self.used.insert(it.name.as_str());
    }

    fn visit_ts_type_annotation(&mut self, it: &TSTypeAnnotation<'a>) {
        self.blank(it.span);
    }

    fn visit_ts_type_parameter_declaration(&mut self, it: &TSTypeParameterDeclaration<'a>) {
        self.blank(it.span);
    }

    fn visit_ts_type_parameter_instantiation(&mut self, it: &TSTypeParameterInstantiation<'a>) {
        self.blank(it.span);
    }

    fn visit_ts_this_parameter(&mut self, it: &TSThisParameter<'a>) {
        self.blank(it.span);
        self.text.blank_next(it.span.end, ",");
    }

    fn visit_ts_class_implements(&mut self, _: &TSClassImplements<'a>) {}

    fn visit_ts_as_expression(&mut self, it: &TSAsExpression<'a>) {
        self.keep_only(&it.expression, it.span);
    }

    fn visit_ts_satisfies_expression(&mut self, it: &TSSatisfiesExpression<'a>) {
        self.keep_only(&it.expression, it.span);
    }

    fn visit_ts_non_null_expression(&mut self, it: &TSNonNullExpression<'a>) {
        self.keep_only(&it.expression, it.span);
    }

    fn visit_ts_type_assertion(&mut self, it: &TSTypeAssertion<'a>) {
        self.text.replace(it.span.start, it.expression.span().start, "(");
        self.visit_expression(&it.expression);
        self.text.insert(it.span.end, ")");
    }

    fn visit_variable_declarator(&mut self, it: &VariableDeclarator<'a>) {
        if it.definite {
            self.text.blank_next(it.id.span().end, "!");
        }
        walk::walk_variable_declarator(self, it);
    }

    fn visit_formal_parameter(&mut self, it: &FormalParameter<'a>) {
        self.text.blank(it.span.start, it.pattern.span().start);
        if it.optional {
            self.text.blank_next(it.pattern.span().end, "?");
        }
        walk::walk_formal_parameter(self, it);
    }

    /// No line may end after `async` or `return`, or before `=>`, so the brackets move outwards.
    fn visit_arrow_function_expression(&mut self, it: &ArrowFunctionExpression<'a>) {
        let Span { start, end, .. } = it.params.span;
        if let Some(types) = &it.type_parameters {
            self.text.replace(types.span.start, start + 1, "(");
        }
        if let Some(returned) = &it.return_type {
            self.text.blank(end - 1, end);
            self.text.insert(returned.span.end, ")");
        }
        walk::walk_arrow_function_expression(self, it);
    }

    fn visit_class(&mut self, it: &Class<'a>) {
        self.erase_class_head(it);
        walk::walk_class(self, it);
    }

    fn visit_class_element(&mut self, it: &ClassElement<'a>) {
        if self.erase_member(it) {
            walk::walk_class_element(self, it);
            self.text.close(it.span());
        }
    }

    fn visit_ts_enum_declaration(&mut self, it: &TSEnumDeclaration<'a>) {
        self.rewrite_enum(it);
    }

    fn visit_decorator(&mut self, it: &Decorator<'a>) {
        self.refuse(it.span, "decorators");
    }

    fn visit_accessor_property(&mut self, it: &AccessorProperty<'a>) {
        self.refuse(it.span, "`accessor` fields");
    }

    fn visit_ts_namespace_declaration(&mut self, it: &TSNamespaceDeclaration<'a>) {
        self.refuse(it.span, "a namespace that holds values");
    }

    fn visit_ts_import_equals_declaration(&mut self, it: &TSImportEqualsDeclaration<'a>) {
        self.refuse(it.span, "`import … =`");
    }

    fn visit_ts_export_assignment(&mut self, it: &TSExportAssignment<'a>) {
        self.refuse(it.span, "`export =`");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_go_and_lines_stay() {
        for (typed, plain) in [
            ("let a: Map<\nK, V> = f<T>(b!) as C", "let a\n=f(b);"),
            ("let a = b as C\n(d)", "let a=b;\n(d)"),
            ("a\ntype B = 1\n(c)", "a\n;\n(c)"),
            ("f(async <T,>(a?: T):\nT => a)", "f(async(a\n)=>a)"),
            ("function f(this: A, b: B): void;\nfunction f(this: A, b) {}", ";\nfunction f(b){}"),
            ("import { A, b, type C } from 'm'; let a: A = b", "import{b}from'm';let a=b"),
            ("import A, * as b from 'm'; interface C {}\nexport { C }", ";;\nexport{}"),
            (
                "abstract class A<T> extends B<T> implements C { abstract f(): T }",
                "class A extends B{;}",
            ),
            (
                "class A { constructor(private b = 1) {} }",
                "class A{b;constructor(b=1){;this.b=b;}}",
            ),
        ] {
            let code = String::from_utf8(erase(typed, false).unwrap()).unwrap();
            assert_eq!(code.replace(' ', ""), plain.replace(' ', ""), "{typed}");
        }
    }

    #[test]
    fn what_cannot_run_is_named_with_its_line() {
        assert_eq!(
            erase("\n@a class B {}", false).unwrap_err(),
            "line 2: rung cannot run decorators"
        );
        assert!(erase("\n\nlet a: = 1", false).unwrap_err().starts_with("line 3: "));
    }
}
