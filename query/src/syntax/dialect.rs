//! Snowflake's dialect, with a memory that keeps the parser's backtracking from taking exponential time.
//!
//! The parser tries one reading of `POSITION(…)` or `IN ((…), …)`, and starts over with another if that fails. Nested,
//! each level would double the work. So an operand that is parsed a second time is kept for any later visit.

use std::any::TypeId;
use std::collections::{BTreeSet, HashMap};

use parking_lot::Mutex;
use sqlparser::ast::{ColumnOption, Expr, Ident, ObjectNamePart, Statement};
use sqlparser::dialect::{Dialect, SnowflakeDialect};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, TokenWithSpan};

use super::plain_words::{free_top, plain_identifiers};

/// How deeply brackets, subqueries and prefix operators may nest.
pub(super) const DEEPEST: usize = 200;
/// The parser grows its stack when less than this is left. One level of FROM can take more than its default.
const LEVEL_BYTES: usize = 512 << 10;

type Parsed<T> = Result<T, ParserError>;

/// The dialect. Its memory is of one text, so it serves one parser at a time.
#[derive(Debug, Default)]
pub(super) struct MemoizingDialect(Mutex<Memory>);

#[derive(Debug, Default)]
struct Memory {
    /// For each token, whether an operand has been parsed from it.
    is_visited: Vec<bool>,
    /// Each remembered operand and the index after its last token, by the index of its first.
    operands: HashMap<usize, (Expr, usize)>,
    /// The places where IDENTIFIER is a name, and no call.
    names: BTreeSet<Location>,
}

impl Clone for MemoizingDialect {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl MemoizingDialect {
    pub fn parser(&self, tokens: &[TokenWithSpan]) -> Parser<'_> {
        recursive::set_minimum_stack_size(LEVEL_BYTES);
        *self.0.lock() = Memory {
            is_visited: vec![false; tokens.len()],
            operands: HashMap::new(),
            names: plain_identifiers(tokens),
        };
        let mut tokens = tokens.to_vec();
        free_top(&mut tokens);
        Parser::new(self).with_recursion_limit(DEEPEST).with_tokens_with_locations(tokens)
    }
}

/// Methods that are answered as [`SnowflakeDialect`] answers them.
macro_rules! as_snowflake {
    ($($flag:ident)*; $(fn $name:ident($($argument:ident: $ty:ty),*) -> $result:ty;)*) => {
        $(fn $flag(&self) -> bool {
            SnowflakeDialect.$flag()
        })*
        $(fn $name(&self, $($argument: $ty),*) -> $result {
            SnowflakeDialect.$name($($argument),*)
        })*
    };
}

impl Dialect for MemoizingDialect {
    fn parse_prefix(&self, parser: &mut Parser) -> Option<Parsed<Expr>> {
        let (start, mut memory) = (parser.index(), self.0.lock());
        if let Some((operand, end)) = memory.operands.get(&start) {
            while parser.index() < *end {
                parser.next_token_no_skip();
            }
            return Some(Ok(operand.clone()));
        }
        // The mark is off during the second visit, so that the parser's call back to here is let through.
        let is_visited = memory.is_visited.get_mut(start)?;
        *is_visited = !*is_visited;
        if *is_visited {
            return None;
        }
        drop(memory);
        // The parser remembers failures itself.
        let operand = parser.parse_prefix();
        if let Ok(operand) = &operand {
            self.0.lock().operands.insert(start, (operand.clone(), parser.index()));
        }
        Some(operand)
    }

    fn is_identifier_generating_function_name(&self, name: &Ident, parts: &[ObjectNamePart]) -> bool {
        SnowflakeDialect.is_identifier_generating_function_name(name, parts)
            && !self.0.lock().names.contains(&name.span.start)
    }

    // Every other method that `SnowflakeDialect` has of its own. Compare the two after an upgrade of the parser.
    as_snowflake! {
        allow_extract_custom allow_extract_single_quotes describe_requires_table_keyword
        supports_array_typedef_without_element_type supports_comma_separated_drop_column_list
        supports_comma_separated_trim supports_comment_on supports_connect_by
        supports_create_view_comment_syntax supports_dictionary_syntax supports_execute_immediate
        supports_extract_comma_syntax supports_from_trailing_commas supports_group_by_expr
        supports_lambda_functions supports_left_associative_joins_without_parens supports_match_recognize
        supports_object_name_double_dot_notation supports_outer_join_operator
        supports_parens_around_table_factor supports_parenthesized_set_variables supports_partiql
        supports_projection_trailing_commas supports_select_expr_star supports_select_wildcard_exclude
        supports_select_wildcard_ilike supports_select_wildcard_rename supports_select_wildcard_replace
        supports_semantic_view_table_factor supports_show_like_before_in
        supports_space_separated_column_options supports_string_literal_backslash_escape
        supports_subquery_as_function_arg supports_table_versioning supports_values_as_table_factor
        supports_window_function_null_treatment_arg supports_within_after_array_aggregation;
        fn dialect() -> TypeId;
        fn get_next_precedence(parser: &Parser) -> Option<Parsed<u8>>;
        fn get_reserved_keywords_for_select_item_operator() -> &[Keyword];
        fn identifier_quote_style(identifier: &str) -> Option<char>;
        fn is_column_alias(keyword: &Keyword, parser: &mut Parser) -> bool;
        fn is_identifier_part(letter: char) -> bool;
        fn is_identifier_start(letter: char) -> bool;
        fn is_reserved_for_identifier(keyword: Keyword) -> bool;
        fn is_table_alias(keyword: &Keyword, parser: &mut Parser) -> bool;
        fn is_table_factor(keyword: &Keyword, parser: &mut Parser) -> bool;
        fn parse_column_option(parser: &mut Parser) -> Parsed<Option<Parsed<Option<ColumnOption>>>>;
        fn parse_statement(parser: &mut Parser) -> Option<Parsed<Statement>>;
    }
}
