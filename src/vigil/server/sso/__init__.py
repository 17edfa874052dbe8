"""Single sign-on with OpenID Connect.

`provider` talks to the identity provider, and only a server that has one imports it. `checks` keeps
asking it about each person, and `access` applies each change to an org.
"""
