"""Access control: the library as one user may use it.

The web layer has no other access to the library, so no page or route can omit a check. A `Library` method that has no
counterpart in `AuthorizedLibrary` is unreachable. Each counterpart authorizes its IDs, and takes the owner and author
from the user.
"""
