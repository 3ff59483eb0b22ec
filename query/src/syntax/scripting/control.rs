//! Branches and loops.

use sqlparser::tokenizer::Token;

use super::steps::BlockReader;
use super::{Action, Jump, Loop, RowSource};
use crate::Result;

const JUMPS: &[(&str, Jump)] = &[
    ("BREAK", Jump::Break),
    ("EXIT", Jump::Break),
    ("CONTINUE", Jump::Continue),
    ("ITERATE", Jump::Continue),
];

impl BlockReader<'_, '_> {
    /// A branch, a loop or a jump, if one is next.
    pub fn control(&mut self) -> Result<Option<Action>> {
        let place = self.reader.place();
        if let Some(jump) = self.reader.choose(JUMPS) {
            let label = self.optional_name()?;
            self.jumps.push((label.clone(), place));
            return Ok(Some(Action::Jump { jump, label }));
        }
        match self.reader.eat_any(&["IF", "CASE", "FOR", "WHILE", "REPEAT", "LOOP"]) {
            Some(word @ ("IF" | "CASE")) => self.choice(word).map(Some),
            word => word.map(|word| self.repetition(word)).transpose(),
        }
    }

    fn choice(&mut self, word: &str) -> Result<Action> {
        let (is_case, mut operand, mut branches) = (word == "CASE", None, Vec::new());
        if is_case && !self.reader.eat("WHEN") {
            operand = Some(self.expression()?.into());
            self.reader.expect("WHEN")?;
        }
        while branches.is_empty() || self.reader.eat(if is_case { "WHEN" } else { "ELSEIF" }) {
            let condition = self.expression()?;
            self.reader.expect("THEN")?;
            branches.push((condition, self.steps()?));
        }
        let otherwise = if self.reader.eat("ELSE") { self.steps()? } else { Vec::new() };
        self.reader.expect("END")?;
        if !is_case || !self.reader.at_end() {
            self.reader.expect(word)?;
        }
        Ok(Action::Choice { operand, branches, otherwise })
    }

    fn repetition(&mut self, word: &str) -> Result<Action> {
        let mut kind = match word {
            "FOR" => self.range()?,
            "WHILE" => Loop::While(self.expression()?),
            _ => Loop::Endless,
        };
        let mut last_word = word;
        if matches!(word, "FOR" | "WHILE") && !self.reader.eat("DO") {
            last_word = self.reader.eat_any(&["LOOP"]).ok_or_else(|| self.reader.expected("DO or LOOP"))?;
        }
        let (outer_jumps, steps) = (self.jumps.len(), self.steps()?);
        if word == "REPEAT" {
            self.reader.expect("UNTIL")?;
            kind = Loop::Until(self.expression()?);
        }
        self.reader.expect("END")?;
        self.reader.expect(last_word)?;
        let (label, inner_jumps) = (self.optional_name()?, self.jumps.split_off(outer_jumps));
        self.jumps.extend(inner_jumps.into_iter().filter(|(target, _)| target.is_some() && *target != label));
        Ok(Action::Loop { kind: kind.into(), steps, label })
    }

    /// What a FOR goes through.
    fn range(&mut self) -> Result<Loop> {
        let name = self.reader.stored_name()?;
        self.reader.expect("IN")?;
        let is_followed_by = |words: [&str; 2]| {
            self.reader.word(1).is_some_and(|next| words.iter().any(|word| word.eq_ignore_ascii_case(next)))
        };
        if is_followed_by(["DO", "LOOP"]) {
            return Ok(Loop::Rows { name, over: RowSource::Named(self.reader.stored_name()?) });
        }
        if *self.reader.peek(0) == Token::LParen
            && is_followed_by(["SELECT", "WITH"])
            && !self.sees_first_bound()
        {
            return Ok(Loop::Rows { name, over: RowSource::Query(self.reader.embedded_in_brackets()?) });
        }
        let (is_reverse, first) = (self.reader.eat("REVERSE"), self.expression()?);
        self.reader.expect("TO")?;
        Ok(Loop::Counter { name, bounds: [first, self.expression()?].into(), is_reverse })
    }

    /// Whether the query in brackets that is next starts a counter's first value, and so no body follows it.
    fn sees_first_bound(&self) -> bool {
        let tokens = (self.reader.parser.index()..).map(|index| &self.reader.parser.token_at(index).token);
        let mut tokens = tokens.filter(|token| !matches!(token, Token::Whitespace(_)));
        let mut depth = 0;
        tokens.find(|token| {
            depth += i64::from(**token == Token::LParen) - i64::from(**token == Token::RParen);
            depth == 0 || **token == Token::EOF
        });
        !matches!(tokens.next(), Some(Token::Word(word))
            if ["DO", "LOOP"].iter().any(|start| start.eq_ignore_ascii_case(&word.value)))
    }
}
