-- Written in PostgreSQL's types. A comment that starts with an engine's name is run by that
-- engine alone. Times are milliseconds since the epoch. Users' free text is stored as bytes,
-- since PostgreSQL's text cannot hold a NUL.

CREATE TABLE vigil_meta (
    format bigint NOT NULL,
    keyring bytea,
    probed_at bigint,
    retired text -- why no server may start on this copy until `vigil admin restore` has run
);
INSERT INTO vigil_meta (format) VALUES (0);
