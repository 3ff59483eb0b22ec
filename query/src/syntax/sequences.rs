//! The options of a sequence, which may have no `=`.

use sqlparser::tokenizer::Token;

use super::reader::Reader;
use super::{Setting, SettingValue};
use crate::Result;

impl Reader<'_> {
    /// The options as settings: START, INCREMENT, ORDER and COMMENT.
    pub fn sequence_options(&mut self) -> Result<Vec<Setting>> {
        let numbers = [
            ("START WITH", "START"),
            ("START", "START"),
            ("INCREMENT BY", "INCREMENT"),
            ("INCREMENT", "INCREMENT"),
        ];
        let mut settings = Vec::new();
        self.eat("WITH");
        loop {
            let place = self.place();
            let (name, text) = if let Some(name) = self.choose(&numbers) {
                self.eat_token(&Token::Eq);
                (name, self.integer::<i64>()?.to_string())
            } else if let Some(is_ordered) = self.choose(&[("ORDER", true), ("NOORDER", false)]) {
                ("ORDER", is_ordered.to_string())
            } else if self.eat("COMMENT") {
                self.expect_token(&Token::Eq)?;
                ("COMMENT", self.string()?)
            } else {
                return Ok(settings);
            };
            settings.push(Setting { name: name.to_owned(), place, value: Some(SettingValue::Text(text)) });
            self.eat_token(&Token::Comma);
        }
    }
}
