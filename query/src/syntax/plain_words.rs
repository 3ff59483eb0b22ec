//! TOP and IDENTIFIER are not reserved, though the parser takes them so. What follows each says whether it is a name.

use std::collections::BTreeSet;

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan};

fn is_word(token: &&TokenWithSpan) -> bool {
    !matches!(token.token, Token::Whitespace(_))
}

/// Makes a plain word of each TOP that no number of rows follows.
pub(super) fn free_top(tokens: &mut [TokenWithSpan]) {
    let mut is_before_count = false;
    for TokenWithSpan { token, .. } in tokens.iter_mut().rev() {
        match token {
            Token::Whitespace(_) => continue,
            Token::Word(word) if word.keyword == Keyword::TOP && !is_before_count => {
                word.keyword = Keyword::NoKeyword
            }
            _ => {}
        }
        is_before_count = matches!(token, Token::Number(..) | Token::LParen | Token::Placeholder(_));
    }
}

/// The places where IDENTIFIER is a name: no bracket follows it, or a list of columns does.
pub(super) fn plain_identifiers(tokens: &[TokenWithSpan]) -> BTreeSet<Location> {
    let is_name = |(at, own): &(usize, &TokenWithSpan)| {
        if !matches!(&own.token, Token::Word(word) if word.value.eq_ignore_ascii_case("identifier")) {
            return false;
        }
        let mut after = tokens[at + 1..].iter().filter(is_word).map(|next| &next.token);
        match (after.next(), after.next(), after.next()) {
            (Some(Token::LParen), Some(Token::Word(first)), Some(Token::Word(_) | Token::Comma)) => {
                first.keyword != Keyword::CASE
            }
            (Some(Token::LParen), Some(Token::Word(_)), Some(Token::RParen)) => {
                let before = tokens[..*at].iter().rfind(is_word).map(|before| &before.token);
                matches!(before, Some(Token::Word(word)) if word.keyword == Keyword::INTO)
            }
            (next, ..) => next != Some(&Token::LParen),
        }
    };
    tokens.iter().enumerate().filter(is_name).map(|(_, name)| name.span.start).collect()
}
