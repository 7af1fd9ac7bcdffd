-- The records that have moved out of Redis: journals, notes and pointers into the audit log. A version of a record has
-- a row for each index that lists it, or one row whose index_name is empty. Times are microseconds on the store's clock.
create table toolgw_records (
    key        text collate "C" not null,
    written    bigint not null,
    token      bigint not null,
    expires    bigint not null,
    -- expires, rounded up, so that records which live for long need few partitions.
    kept_until bigint not null,
    index_name text collate "C" not null,
    score      bigint not null,
    value      bytea not null,
    primary key (key, written, index_name, kept_until)
) partition by range (kept_until);

create index on toolgw_records (index_name, score, key) where index_name <> '';
