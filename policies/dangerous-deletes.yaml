# yaml-language-server: $schema=policy.schema.json
#
# An agent may delete one thing at a time, and nothing in production.
#
# These rules catch mistakes by their usual words. SQL and shells have endless other
# ways to say the same, so also give such a tool an account that cannot do harm.
rules:
  - name: no-production-deletes
    # "prod" or "production" as a word in the upstream's name or in the path.
    when: >-
      (method == "DELETE" || tool.matches("(?i)delete|destroy|purge")) && effect != "read" &&
      (upstream + "/" + path).matches("(?i)(^|[^a-z])prod(uction)?($|[^a-z])")
    then: deny
    message: Production data is deleted by people only.

  - name: no-bulk-deletes
    # A DELETE of a top-level collection or of a wildcard, and names such as delete_all.
    when: >-
      effect != "read" &&
      (method == "DELETE" && path.matches("(?i)^(/api)?(/v[0-9]+)?(/[a-z_-]*)?$|[*]|/_?all$") ||
       (path + " " + tool).matches("(?i)(delete|remove|purge)[_-]?(all|many)|(bulk|batch)[_-]?delete"))
    then: deny
    message: Delete one thing at a time, by its id, or ask a person.

  - name: no-destructive-sql
    # Only tools that look as if they run SQL are searched, so that a ticket may
    # still say "drop table". The second pattern is a DELETE with no WHERE.
    when: >-
      (path + " " + tool).matches("(?i)sql|(^|[^a-z])(query|exec|execute|statements?)($|[^a-z])") &&
      (body.matches(r'(?i)\b(drop\s+(table|database|schema)\b|truncate\s+[\w"`])') ||
       body.matches(r'(?i)\bdelete\s+from\s+[^\s;]+\s*(;|$|\n\w+: )'))
    then: deny
    message: Dropping or emptying a table is for people only. A DELETE needs a WHERE.

  - name: no-recursive-rm
    when: >-
      (path + " " + tool).matches("(?i)shell|bash|terminal|command|(^|[^a-z])(exec|execute|run)($|[^a-z])") &&
      body.matches(r'\brm\s+(-\S+\s+)*(-[a-zA-Z]*[rR]|--recursive)')
    then: deny
    message: Remove files by name, not whole folders.
