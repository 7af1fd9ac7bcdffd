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
    when: has_secret(path) || has_secret(query_text)
    then: deny
    message: Its URL holds what looks like a credential or a card number. Send it without that.
