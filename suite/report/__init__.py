"""Tables, figures and exports, made from records alone."""
