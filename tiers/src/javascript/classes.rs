//! Classes and enums, which need more than blanking.

use oxc_ast::ast::*;
use oxc_ast_visit::Visit;
use oxc_span::GetSpan;

use super::eraser::Eraser;

const MODIFIERS: [&str; 5] = ["override", "private", "protected", "public", "readonly"];

impl<'a> Eraser<'a> {
    pub fn erase_class_head(&mut self, class: &Class<'a>) {
        if class.r#abstract {
            self.text.blank_words(class.span.start, class.span.start + 8, &["abstract"]);
        }
        if let Some(first) = class.implements.first() {
            let before = (class.heritage.as_ref().map(GetSpan::span))
                .or(class.type_parameters.as_ref().map(|types| types.span))
                .or(class.id.as_ref().map(|id| id.span));
            let start = before.map_or(class.span.start, |span| span.end);
            self.text.blank_words(start, first.span.start, &["implements"]);
            self.text.blank(first.span.start, class.body.span.start);
        }
        for member in &class.body.body {
            if let ClassElement::MethodDefinition(method) = member
                && method.kind.is_constructor()
            {
                self.add_parameter_properties(class, &method.value);
            }
        }
    }

    fn add_parameter_properties(&mut self, class: &Class<'a>, constructor: &Function<'a>) {
        let Some(body) = &constructor.body else { return };
        let call = body.statements.iter().find(|statement| {
            matches!(statement, Statement::ExpressionStatement(it) if it.expression.is_super_call_expression())
        });
        let at = call.map_or(body.span.start + 1, |statement| statement.span().end);
        for parameter in &constructor.params.items {
            if parameter.accessibility.is_some() || parameter.readonly || parameter.r#override {
                let span = parameter.pattern.span();
                let name = self.text.slice(span.start, span.end);
                self.text.insert(class.body.span.start + 1, format!("{name};"));
                self.text.insert(at, format!(";this.{name} = {name};"));
            }
        }
    }

    /// Erases a class member's types, and returns whether any of the member is left.
    pub fn erase_member(&mut self, member: &ClassElement<'a>) -> bool {
        let (key, is_computed) = match member {
            ClassElement::PropertyDefinition(it)
                if !it.declare && !member.is_typescript_syntax() =>
            {
                (it.key.span(), it.computed)
            }
            ClassElement::MethodDefinition(it) if it.value.body.is_some() => {
                (it.key.span(), it.computed)
            }
            ClassElement::StaticBlock(_) | ClassElement::AccessorProperty(_) => return true,
            _ => {
                self.text.remove(member.span());
                return false;
            }
        };
        let start = member.span().start;
        if self.text.blank_words(start, key.start, &MODIFIERS) {
            self.text.insert(start, ";");
        }
        let end = if is_computed { self.text.next_token(key.end) + 1 } else { key.end };
        self.text.blank_next(end, "?");
        self.text.blank_next(end, "!");
        true
    }

    /// Makes an enum a function that fills an object in. Each member's value stays where it is.
    pub fn rewrite_enum(&mut self, it: &TSEnumDeclaration<'a>) {
        let name = it.id.name.as_str();
        let members = &it.body.members;
        let keyword = if self.blocks > 0 { "let" } else { "var" };
        let adds = self.blocks == 0 && !self.enums.insert(name);
        let head = format!("{keyword} {name} = (({name}, $$ = -1) => {{");
        self.text.replace(it.span.start, it.body.span.start + 1, head);
        let outer = std::mem::take(&mut self.used);
        for value in members.iter().flat_map(|member| &member.initializer) {
            self.visit_expression(value);
        }
        for member in members {
            let key = member.id.static_name();
            let quoted = serde_json::Value::from(key.as_str());
            match &member.initializer {
                Some(value) => self.text.replace(member.span.start, value.span().start, "$$ = ("),
                None => self.text.replace(member.span.start, member.span.end, "($$++"),
            }
            let mut rest = format!(
                "); {name}[{quoted}] = $$; if (typeof $$ !== 'string') {name}[$$] = {quoted};"
            );
            if key.as_str() != name && self.used.contains(key.as_str()) {
                rest += &format!(" const {key} = $$;");
            }
            self.text.insert(member.span.end, rest);
            self.text.blank_next(member.span.end, ",");
        }
        self.used.extend(outer);
        self.text.insert(it.span.end - 1, format!(" return {name};"));
        self.text.insert(
            it.span.end,
            if adds { format!(")({name} || {{}});") } else { ")({});".into() },
        );
    }
}
