-- The search index. A row says that a term is in some batches of one chain: the one at the position newest,
-- and those that gaps lists. The oldest of them is reach before newest.
create table toolgw_index (
    term       bigint  not null,
    newest     bigint  not null,
    generation integer not null,
    reach      integer not null,
    chain      text    not null,
    gaps       bytea   not null
) partition by range (newest);

-- Terms are random. In a B-tree by term alone, each new row would fall on another page, which would have to be
-- read from disk, written back, and copied to the write-ahead log. So rows are added to one generation until
-- its part of the tree no longer fits well into memory, and a search looks into each generation.
create index on toolgw_index (generation, term, newest);

-- How many rows each generation has, and the lowest and highest value of newest among them.
create table toolgw_index_generations (
    generation integer primary key,
    size       bigint  not null,
    low        bigint  not null,
    high       bigint  not null
);

-- The position up to which each chain is indexed.
create table toolgw_index_marks (
    chain text   primary key,
    mark  bigint not null
);
