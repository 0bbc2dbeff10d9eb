"""Plain data that every layer shares: layouts, expressions, operations and errors."""
