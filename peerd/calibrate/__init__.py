"""From samples of each site's stream to settings that suit them (`suggest`), and what those cost (`cost`)."""
