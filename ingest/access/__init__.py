"""Random access: sources whose elements can be fetched by number, and what is built on them."""
