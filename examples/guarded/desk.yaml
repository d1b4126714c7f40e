# The same project with sign-in, where only finance may approve: threadkeep serve --config desk.yaml
extends: ./threadkeep.yaml
auth:
  api_keys:
    - {key: "${ANN_KEY}", user: ann}
    - {key: "${FAY_KEY}", user: fay, roles: [finance]}
graphs:
  support:
    policies:
      refund: {role: finance}
