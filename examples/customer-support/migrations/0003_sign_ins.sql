-- A browser's cookie holds the id of one of these, so that signing out can make it worthless.

CREATE TABLE sign_ins (
    id TEXT PRIMARY KEY,
    user_id TEXT NOT NULL REFERENCES users ON DELETE CASCADE,
    -- In seconds since 1970.
    expires_at BIGINT NOT NULL
);
