-- The search index. A row says that a term is in some batches of one chain: the one at the position newest,
-- and those that gaps lists. The oldest of them is reach before newest.
create table toolgw_index (
    term   bigint  not null,
    newest bigint  not null,
    reach  integer not null,
    chain  text    not null,
    gaps   bytea   not null
) partition by range (newest);

create index on toolgw_index (term, newest);

-- The position up to which each chain is indexed.
create table toolgw_index_marks (
    chain text   primary key,
    mark  bigint not null
);
