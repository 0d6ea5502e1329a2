"""The napari plugin: a reader of results, and a widget over `Pipeline`. Nothing else imports it."""
