from pages import browser, open_page, read, rough, visit

__all__ = ["browser", "open_page", "read", "rough", "visit"]
