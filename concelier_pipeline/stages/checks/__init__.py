"""The checks that a build must pass before readers see it."""
