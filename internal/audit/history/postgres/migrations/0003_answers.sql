-- A scope is one caller in one run. Its answers are kept for as long as the run is active, so they are deleted
-- with it and not by partition. Times are in microseconds on the store's clock.
create table toolgw_answer_scopes (
    scope   text collate "C" primary key,
    -- When the newest of its answers was written to Redis.
    written bigint not null,
    -- When a gateway last checked that its run still exists.
    checked bigint not null
);
create index on toolgw_answer_scopes (checked);

create table toolgw_answers (
    scope   text collate "C" not null references toolgw_answer_scopes on delete cascade,
    written bigint not null,
    token   bigint not null,
    key     text not null,
    sealed  bytea not null,
    primary key (scope, written, token)
);
-- Sealed bytes do not compress.
alter table toolgw_answers alter sealed set storage external;
