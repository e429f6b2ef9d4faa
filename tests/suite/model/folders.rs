//! Model folders and safetensors.

use membudget::{ErrorKind, Warning, read_model};

use crate::support::{Folder, assert_fails, list, source};

const SHARDS: [&str; 2] = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"];

/// A header for tensors of these sizes.
pub fn header(sizes: &[u64]) -> Vec<u8> {
    let (mut text, mut end) = (String::from(r#"{"__metadata__":{"format":"pt"}"#), 0);
    for (at, size) in sizes.iter().enumerate() {
        text += &format!(
            r#","layer.{at}":{{"dtype":"U8","shape":[{size}],"data_offsets":[{end},{}]}}"#,
            end + size
        );
        end += size;
    }
    text += "}  ";
    [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
}

fn tensors(sizes: &[u64]) -> Vec<u8> {
    [header(sizes), vec![0; sizes.iter().sum::<u64>() as usize]].concat()
}

pub fn with_config() -> Folder {
    let folder = Folder::new();
    std::fs::copy(source("tests/release-1/config.json"), folder.join("config.json")).unwrap();
    folder
}

fn weights(folder: &Folder) -> Option<u64> {
    read_model(folder.path()).unwrap().weights_bytes
}

#[test]
fn a_config_alone_shows_no_weights() {
    let folder = with_config();
    assert_eq!(list(read_model(folder.path()).unwrap().warnings), [Warning::WeightsUnknown]);
    folder.write("model.safetensors", tensors(&[100, 28]));
    assert_eq!(weights(&folder), Some(128));
    assert_eq!(read_model(folder.join("config.json")).unwrap().weights_bytes, None);
}

#[test]
fn only_the_models_own_shards_are_counted() {
    let folder = with_config();
    for (name, size) in
        [(SHARDS[0], 10), (SHARDS[1], 20), ("consolidated.safetensors", 30), ("adapter_model.safetensors", 5)]
    {
        folder.write(name, tensors(&[size]));
    }
    assert_eq!(weights(&folder), Some(30));
    let index = serde_json::json!({"metadata": {"total_size": 1}, "weight_map": {"a": SHARDS[0], "b": SHARDS[1], "c": SHARDS[0]}});
    folder.write("model.safetensors.index.json", format!("\u{feff}{index}\r\n"));
    assert_eq!(weights(&folder), Some(30));
    std::fs::remove_file(folder.join(SHARDS[1])).unwrap();
    assert_fails(read_model(folder.path()), ErrorKind::Unreadable, &[SHARDS[1], "missing"]);
}

#[test]
#[cfg(unix)]
fn a_hugging_face_cache_is_read_through_its_links() {
    let cache = with_config();
    cache.write("blobs/9f", tensors(&[64]));
    cache.write("refs/main", "c0ffee");
    std::fs::create_dir_all(cache.join("snapshots/c0ffee")).unwrap();
    for (target, name) in [("../../config.json", "config.json"), ("../../blobs/9f", "model.safetensors")] {
        std::os::unix::fs::symlink(target, cache.join("snapshots/c0ffee").join(name)).unwrap();
    }
    assert_eq!(
        [weights(&cache), read_model(cache.join("snapshots/c0ffee")).unwrap().weights_bytes],
        [Some(64); 2]
    );
}

#[test]
fn a_broken_shard_gets_an_error_that_names_the_cause() {
    let whole = tensors(&[64]);
    for (bytes, cause) in [
        (&whole[..whole.len() - 1], "holds 63 of 64"),
        (&whole[..20], "truncated inside"),
        (&whole[..3], "truncated before"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"<!DOCTYPE html>", "not safetensors"),
        (b"\x08\0\0\0\0\0\0\0{\"a\":{}}", "data_offsets"),
    ] {
        let folder = with_config();
        folder.write("model.safetensors", bytes);
        assert_fails(read_model(folder.path()), ErrorKind::Unreadable, &["model.safetensors", cause]);
    }
}

#[test]
fn a_folder_without_a_model_says_so() {
    assert_fails(read_model(Folder::new().path()), ErrorKind::Unreadable, &["no config.json"]);
}

#[test]
fn shards_can_be_numbered_from_zero() {
    let folder = with_config();
    for name in ["model-00000-of-00002.safetensors", SHARDS[0], SHARDS[1]] {
        folder.write(name, tensors(&[10]));
    }
    assert_eq!(weights(&folder), Some(30));
}

#[test]
fn a_stray_safetensors_beside_pickled_weights_is_not_the_model() {
    let folder = with_config();
    folder.write("pytorch_model.bin", "weights");
    folder.write("value_head.safetensors", tensors(&[10]));
    assert_eq!(weights(&folder), None);
}
