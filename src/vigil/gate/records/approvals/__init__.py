"""Who must approve a hold (`panel`), who can (`approvers`), and who has (`progress`)."""
