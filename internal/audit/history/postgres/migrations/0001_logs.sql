-- Whose history this is, and how far it has come. Redis has the same id and count.
create table toolgw_identity (
    single  boolean primary key default true check (single),
    id      text not null,
    moves   bigint not null default 0,
    -- The store's keys, sealed with the gateway's secret. They open the history after a loss of Redis.
    keyring bytea
);

-- A log has its entries from the position first up to mark. Rows outside that range have been trimmed,
-- and wait for their partition to be dropped. Both are 0 until the first entry arrives.
create table toolgw_logs (
    id    bigint generated always as identity primary key,
    name  text not null unique,
    first bigint not null default 0,
    mark  bigint not null default 0
);

create table toolgw_entries (
    log      bigint not null,
    position bigint not null,
    data     bytea not null
) partition by range (position);

-- The mark keeps entries unique. A unique index would make a gateway wait for the rows of one that is
-- paused in the middle of its COPY.
create index on toolgw_entries (log, position);

-- Sealed data does not compress.
alter table toolgw_entries alter data set storage external;
