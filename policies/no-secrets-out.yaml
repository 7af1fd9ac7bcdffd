# yaml-language-server: $schema=policy.schema.json
#
# An agent may not put a secret into a call: a known kind of token, a private key,
# a card number, or a value under a name such as "password".
#
# This stops accidents and plain prompt injections. It does not stop an agent that
# encodes a secret or splits it over calls. Headers are not searched, because an
# agent's own credential travels there, and neither are the files of a multipart
# upload.
#
# To exempt a tool that is meant to get secrets, such as a vault, start each
# condition with: upstream != "vault" &&
rules:
  - name: no-secrets-in-body
    # body is the text of any body, so this also judges one that has no args.
    when: has_secret(body)
    then: deny # or halt, to stop the agent too
    message: It holds what looks like a credential or a card number. Send it without that.

  - name: no-secrets-in-url
    # Of the query, only the names that commonly carry free text are searched: a name
    # that stands twice cannot be read, and ?id=1&id=2 is an ordinary call. Add the
    # names that your tools take. A query that is malformed, or has a bare ";", is denied.
    when: >-
      has_secret(path) ||
      ["q", "query", "search", "text", "message", "prompt", "input", "data", "url"]
        .exists(name, name in query && has_secret(query[name]))
    then: deny
    message: Its URL holds what looks like a credential or a card number. Send it without that.
