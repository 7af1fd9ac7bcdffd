# yaml-language-server: $schema=policy.schema.json
#
# Agents may read, and nothing else, unless their credential has the scope "write".
#
# A call's effect follows its method, and a GraphQL query sent by POST is a read.
# Give a search that is sent by POST `effect: read`, and a GET that changes
# something `effect: write`.
rules:
  - name: read-only
    # To bind only some agents, replace the second half: agent in ["analyst"]
    when: effect != "read" && !("write" in scopes)
    then: deny
    message: This agent may only read. Tell the user what you would have changed.
