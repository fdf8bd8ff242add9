"""`find`: a rule replayed over recordings or the journal, by the rule engine itself."""
