# Libraries of the exporters. SQLite needs libm after it in a static link.
sidelight_link(reading sqlite3)
target_link_libraries(reading PUBLIC m)
